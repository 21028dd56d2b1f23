"""Withdraws consent, a token or a Bluetooth bond at once, and saves that when the disk allows."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Collection, Coroutine

from actors.config.async_store import AsyncStore
from actors.config.bluetooth_bonds import BluetoothBonds
from protocols.config_store_format import RevocationKind, StoredConfig
from protocols.errors import RpcError
from protocols.net import Removed

RETRY_S = 2.0

log = logging.getLogger(__name__)


class Revoker:
    def __init__(
        self,
        store: AsyncStore,
        bonds: BluetoothBonds,
        on_revoked: Callable[[], None],
        spawn: Callable[[Coroutine[None, None, None]], asyncio.Task[None]],
    ) -> None:
        self._store = store
        self._bonds = bonds
        self._on_revoked = on_revoked
        self._spawn = spawn
        self._task = spawn(self._finish_revocations())

    async def revoke(self, kind: RevocationKind, name: str = "") -> str | None:
        """Act at once, then try to save. Returns a warning for the caller if that fails."""
        self._revoke_now(kind, name)
        cause = await self._store.save()
        return self._store.unsaved_warning(kind, cause) if cause else None

    async def remove_bond(self, remove: Callable[[str], Awaitable[bool]], mac: str) -> Removed:
        # BlueZ reports no error if it cannot delete a bond's files, so test the disk.
        removed = await remove(mac)
        if removed and (cause := await self._store.save()):
            self._revoke_now(RevocationKind.BOND, mac)
            warning = self._store.unsaved_warning(RevocationKind.BOND, cause)
            return Removed(removed=True, warning=warning)
        return Removed(removed=removed)

    async def allow_bonds(self, macs: Collection[str]) -> None:
        """Stop removing these bonds. Raises RpcError if that cannot be saved."""

        def drop(stored: StoredConfig) -> StoredConfig:
            kept = tuple(mac for mac in stored.revoked_bonds if mac not in macs)
            return stored.model_copy(update={"revoked_bonds": kept})

        if any(mac in macs for mac in self._store.current.revoked_bonds):
            await self._store.write(lambda store: store.update(drop))

    def _revoke_now(self, kind: RevocationKind, name: str) -> None:
        self._store.revoke(kind, name)
        self._on_revoked()
        if self._task.done():
            self._task = self._spawn(self._finish_revocations())

    async def _finish_revocations(self) -> None:
        """Save revocations once the disk allows, and remove any revoked bond that comes back."""
        while self._store.has_unsaved or self._store.current.revoked_bonds:
            if revoked := self._store.current.revoked_bonds:
                with contextlib.suppress(RpcError):  # BlueZ is down, or the disk is still bad.
                    await self._remove_reloaded_bonds(revoked)
            await asyncio.sleep(RETRY_S)
            if self._store.has_unsaved and not await self._store.save():
                log.info("saved the revocations")

    async def _remove_reloaded_bonds(self, revoked: Collection[str]) -> None:
        if reloaded := await self._bonds.reloaded(revoked):
            # BlueZ deletes a bond's files only if the disk can be written at that moment.
            disk_problem = await self._store.save()
            await self._bonds.remove_again(reloaded)
            if not disk_problem:
                await self.allow_bonds(reloaded)
