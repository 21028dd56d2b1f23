"""Keeps a view connected to its service, but only while a browser is watching."""

import time
from collections.abc import Callable
from typing import NoReturn

from ducklib.backoff import Backoff
from ducklib.blocking_client import BlockingClient
from protocols.errors import RpcError
from robotctl.view.stage import Stage


def keep_showing(
    stage: Stage,
    dial: Callable[[], BlockingClient],
    show: Callable[[BlockingClient], None],
    before_retry: Callable[[], None] = lambda: None,
) -> NoReturn:
    """`show` draws frames until no browser is left. Its RpcError is a lost connection."""
    backoff = Backoff(0.5, 5.0)
    while True:
        stage.wait_for_browser()
        try:
            with dial() as connection:
                connection.hello()
                backoff.reset()
                show(connection)
        except RpcError as error:
            stage.set_status("Connection lost: this is the last pose seen.", error.message)
            time.sleep(backoff.next_delay_s())
            before_retry()
