"""Puts one question to many robots at once."""

import queue
import threading
import time
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

from protocols.errors import Code, UnreachableError

T = TypeVar("T")


def ask_all(
    names: Collection[str], ask: Callable[[str], T], timeout_s: float
) -> Iterator[tuple[str, T | Exception]]:
    """Each answer or failure as it comes, and at the deadline an error for each that has not."""
    answers = queue.SimpleQueue[tuple[str, T | Exception]]()

    def work(name: str) -> None:
        try:
            answers.put((name, ask(name)))
        except Exception as error:
            answers.put((name, error))

    # Not a pool, whose threads hold up the exit: nothing can interrupt the look-up of a name.
    for name in names:
        threading.Thread(target=work, args=(name,), daemon=True).start()
    waiting, deadline = list(names), time.monotonic() + timeout_s
    while waiting:
        try:
            name, answer = answers.get(timeout=max(0.0, deadline - time.monotonic()))
        except queue.Empty:
            break
        waiting.remove(name)
        yield name, answer
    for name in waiting:
        yield name, UnreachableError(Code.INTERNAL, f"no answer within {timeout_s:g} s")
