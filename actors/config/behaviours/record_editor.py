"""Changes behaviours' records, with the disk's work on a thread so that it delays no other call.

The thread is not `AsyncStore`'s, so that installing a program never delays saving a revocation.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from actors.config.behaviours.lifecycle import Lifecycle
from actors.config.behaviours.store import BehaviourStore
from actors.runtime.asyncio_actor import AsyncioActor
from protocols.behaviour import Add, Refusal
from protocols.behaviour_records import InstalledRecord
from protocols.errors import Code, RpcError

SAVE_TIMEOUT_S = 4.0
INSTALL_TIMEOUT_S = 12.0
RETRY_S = 2.0

T = TypeVar("T")


class RecordEditor:
    def __init__(self, actor: AsyncioActor[Any], store: BehaviourStore) -> None:
        self._actor = actor
        self._store = store
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._lock = asyncio.Lock()
        self._retrying: set[str] = set()

    async def install(self, behaviour: Lifecycle, add: Add) -> None:
        program = await self._on_disk(lambda: self._store.write_program(add), INSTALL_TIMEOUT_S)
        await self.edit(behaviour, program=program)
        self._thread.submit(self._store.delete_other_programs, add.name, program)

    async def delete(self, behaviour: Lifecycle) -> None:
        async with self._lock:
            await self._on_disk(lambda: self._store.delete(behaviour.name))
            behaviour.record = None

    async def edit(self, behaviour: Lifecycle, **changes: object) -> None:
        """Save a change, and only then put it into effect."""

        def changed() -> InstalledRecord:
            return (behaviour.record or InstalledRecord(program="")).model_copy(update=changes)

        async with self._lock:
            if behaviour.record is None and "program" not in changes:
                return  # It has been removed meanwhile.
            try:
                await self._on_disk(lambda: self._store.save(behaviour.name, changed()))
            except RpcError:
                # A write that has timed out still lands when the disk recovers, so undo it then.
                if changes and behaviour.record:
                    self._thread.submit(self._store.save, behaviour.name, behaviour.record)
                raise
            behaviour.record = changed()
            behaviour.unsaved_warning = None

    def edit_now(self, behaviour: Lifecycle, **changes: object) -> asyncio.Task[None]:
        """Put a change into effect at once. The task tries to save it, and retries follow."""
        if behaviour.record:
            behaviour.record = behaviour.record.model_copy(update=changes)
        return self._actor.spawn(self._save(behaviour))

    async def _save(self, behaviour: Lifecycle) -> None:
        try:
            await self.edit(behaviour)
        except RpcError as error:
            behaviour.unsaved_warning = f"its last change may not survive a reboot: {error.message}"
            if behaviour.name not in self._retrying:
                self._retrying.add(behaviour.name)
                self._actor.spawn(self._retry(behaviour))

    async def _retry(self, behaviour: Lifecycle) -> None:
        while behaviour.unsaved_warning and behaviour.record:
            await asyncio.sleep(RETRY_S)
            await self._save(behaviour)
        self._retrying.discard(behaviour.name)

    async def _on_disk(self, work: Callable[[], T], timeout_s: float = SAVE_TIMEOUT_S) -> T:
        future = self._actor.loop.run_in_executor(self._thread, work)
        try:
            return await asyncio.wait_for(future, timeout_s)
        except OSError as error:  # A TimeoutError is one too.
            message = f"cannot write to the disk: {error.strerror or 'it does not answer'}"
            raise RpcError(Code.INTERNAL, message, Refusal.NOT_SAVED) from None
