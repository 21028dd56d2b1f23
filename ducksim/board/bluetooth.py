"""The simulated Bluetooth backend: one gamepad that is ready to pair, and one bonded phone."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace

from actors.config.backends import BluetoothDevice
from actors.config.settings import ConfigSettings
from ducksim.board.saved_state import PAD_MAC, PHONE_MAC, BoardStateFile
from protocols.services import Layout

_GAMEPAD = BluetoothDevice(PAD_MAC, "Simulated gamepad", gamepad=True, in_range=True)
_BONDED_GAMEPAD = replace(_GAMEPAD, paired=True, trusted=True, connected=True)


class Bluetooth:
    def __init__(self, layout: Layout, settings: ConfigSettings) -> None:
        self._state = BoardStateFile(layout)
        self._removed: set[str] = set()

    async def devices(self) -> list[BluetoothDevice]:
        bonded = set(self._state.read().bonded) - self._removed
        gamepad = _BONDED_GAMEPAD if PAD_MAC in bonded else _GAMEPAD
        return [gamepad, BluetoothDevice(PHONE_MAC, "Simulated phone", paired=PHONE_MAC in bonded)]

    @contextlib.asynccontextmanager
    async def discovering(self) -> AsyncIterator[None]:
        yield

    async def restart_adapter(self) -> None:
        """Does nothing: btd has already disconnected the simulated phones."""

    async def repair_gamepad_links(self) -> None:
        """Does nothing: the simulated gamepad's link never fails."""

    async def bond(self, mac: str) -> BluetoothDevice:
        self._state.set(bonded=tuple(sorted({*self._state.read().bonded, mac})))
        self._removed.discard(mac)
        return _BONDED_GAMEPAD

    async def remove(self, mac: str) -> None:
        # Like BlueZ, this forgets the bond in memory and reports no failure to write the disk.
        self._removed.add(mac)
        with contextlib.suppress(OSError):
            self._state.set(bonded=tuple(each for each in self._state.read().bonded if each != mac))
