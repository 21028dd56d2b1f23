"""configd's view of its store. A read waits briefly for the disk, and a revocation never does.

One thread at a time uses the disk, in the order of the calls, as a card can stall for minutes.
"""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import TypeVar

from actors.config import unsaved_revocations
from actors.config.store import ConfigStore
from protocols.config_store_format import RevocationKind, StoredConfig
from protocols.errors import Code, RpcError
from protocols.services import Layout

T = TypeVar("T")

DISK_TIMEOUT_S = 3.0
"""Shorter than the timeout of any call, so that its caller learns what happened."""

_STALLED = "the disk does not answer"


class AsyncStore:
    def __init__(self, layout: Layout) -> None:
        self._store = ConfigStore(layout)
        self._revocations = unsaved_revocations.Revocations(layout)
        self._disk = asyncio.Lock()
        self._tasks: set[asyncio.Task[object]] = set()
        # This creates the store at the first start, and detects a damaged file.
        self._saved, self._store_warnings = self._read_disk()

    @property
    def current(self) -> StoredConfig:
        """The store as it was last read or written, without whatever has been revoked since."""
        return unsaved_revocations.apply(self._revocations.unsaved, self._saved)

    @property
    def has_unsaved(self) -> bool:
        return bool(self._revocations.unsaved)

    @property
    def is_unreadable(self) -> bool:
        return self._store.is_unreadable

    def warnings(self) -> tuple[str, ...]:
        revoked = (f"{each.kind} {each.name}".strip() for each in self._revocations.unsaved)
        problem = "is revoked, but that is not saved and will not survive a reboot: check the disk"
        unsaved = (f"{what} {problem}" for what in revoked)
        return (*self._store_warnings, *unsaved)

    def unsaved_warning(self, kind: RevocationKind, cause: str = "not saved yet") -> str | None:
        if all(each.kind is not kind for each in self._revocations.unsaved):
            return None
        lost_by = "a reboot" if self._revocations.survive_restart else "a restart of configd"
        return f"in effect now, but it will not survive {lost_by} until it is saved ({cause})"

    async def read(self) -> StoredConfig:
        """Like `current`, but first reads the file again, unless the disk is busy or slow."""
        if not self._disk.locked():
            await asyncio.wait([self._run_to_end(self._refresh())], timeout=DISK_TIMEOUT_S)
        return self.current

    async def write(self, change: Callable[[ConfigStore], T]) -> T:
        """Save the revocations made so far, then run `change` in a thread. Raises RpcError.

        A revocation that is made while this call waits stays unsaved, so it overrides `change`.
        """
        earlier = self._revocations.unsaved
        try:
            async with asyncio.timeout(DISK_TIMEOUT_S):
                await self._disk.acquire()
        except TimeoutError:
            raise RpcError(Code.BUSY, f"not saved: {_STALLED}") from None
        try:
            if due := [each for each in earlier if each in self._revocations.unsaved]:
                apply_due = partial(unsaved_revocations.apply, due)
                self._saved = await asyncio.to_thread(self._store.update, apply_due)
                self._revocations.discard(due)
            result = await asyncio.to_thread(change, self._store)
            self._saved, self._store_warnings = await asyncio.to_thread(self._read_disk)
            return result
        finally:
            self._disk.release()

    def revoke(self, kind: RevocationKind, name: str = "") -> None:
        """Takes effect in `current` at once. The next `save` or `write` puts it on disk."""
        self._revocations.add(kind, name)

    async def save(self) -> str | None:
        """Write the store, with any revocations. Returns why that failed or is slow, or None."""
        saving = self._run_to_end(self._try_to_save())
        await asyncio.wait([saving], timeout=DISK_TIMEOUT_S)
        return await saving if saving.done() else _STALLED

    async def _try_to_save(self) -> str | None:
        # `write` saves the revocations itself. If there are none, `set` rewrites the store as it
        # is, which still shows whether the disk can be written.
        change = (lambda _: None) if self.has_unsaved else ConfigStore.set
        try:
            await self.write(change)
        except RpcError as error:
            return error.message.removeprefix("not saved: ")
        return None

    async def _refresh(self) -> None:
        async with self._disk:
            self._saved, self._store_warnings = await asyncio.to_thread(self._read_disk)

    def _read_disk(self) -> tuple[StoredConfig, tuple[str, ...]]:
        return self._store.read(), self._store.warnings()

    def _run_to_end(self, work: Coroutine[None, None, T]) -> asyncio.Task[T]:
        """The task goes on even after its caller has stopped waiting."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
