"""Calls many robots in parallel, with one deadline for all of them."""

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
    """Yields each result or error as it arrives, then a timeout for each robot that is left."""
    answers = queue.SimpleQueue[tuple[str, T | Exception]]()

    def work(name: str) -> None:
        try:
            answers.put((name, ask(name)))
        except Exception as error:
            answers.put((name, error))

    # Use daemon threads: a thread pool would wait at exit for a DNS look-up that is stuck.
    for name in names:
        threading.Thread(target=work, args=(name,), daemon=True).start()
    waiting = list(names)
    deadline = time.monotonic() + timeout_s
    while waiting:
        try:
            name, answer = answers.get(timeout=max(0.0, deadline - time.monotonic()))
        except queue.Empty:
            break
        waiting.remove(name)
        yield name, answer
    for name in waiting:
        yield name, UnreachableError(Code.INTERNAL, f"no answer within {timeout_s:g} s")
