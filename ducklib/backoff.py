"""Growing delays between attempts, and a loop that retries a coroutine with them."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import NoReturn


class Backoff:
    """Delays that grow by `factor` from `first_s` to `longest_s`.

    `jitter` shortens each delay at random by up to that fraction, so that many clients that
    failed together do not all retry together.
    """

    def __init__(
        self, first_s: float, longest_s: float, *, factor: float = 2.0, jitter: float = 0.0
    ) -> None:
        self._first_s = first_s
        self._longest_s = longest_s
        self._factor = factor
        self._jitter = jitter
        self._next_s = first_s

    def next_delay_s(self) -> float:
        delay_s = self._next_s
        self._next_s = min(self._factor * delay_s, self._longest_s)
        return delay_s * random.uniform(1 - self._jitter, 1)

    def reset(self) -> None:
        """Go back to the shortest delay. Call this after a success."""
        self._next_s = self._first_s


async def keep_running(attempt: Callable[[], Awaitable[object]], backoff: Backoff) -> NoReturn:
    """Run `attempt` again, after a delay, each time it returns. An exception ends the loop."""
    while True:
        await attempt()
        await asyncio.sleep(backoff.next_delay_s())
