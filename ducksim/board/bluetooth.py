"""A pretend gamepad that is always ready to pair, and a pretend phone that is bonded."""

import contextlib
from collections.abc import AsyncIterator

from actors.config.backends import BluetoothDevice
from actors.config.settings import ConfigSettings
from ducksim.board.saved_state import PAD_MAC, PHONE_MAC, BoardStateFile
from protocols.services import Layout


class Bluetooth:
    def __init__(self, layout: Layout, settings: ConfigSettings) -> None:
        self._memory = BoardStateFile(layout)

    async def devices(self) -> list[BluetoothDevice]:
        bonded = self._memory.read().bonded
        phone = BluetoothDevice(PHONE_MAC, "Simulated phone", paired=PHONE_MAC in bonded)
        return [_gamepad(PAD_MAC in bonded), phone]

    @contextlib.asynccontextmanager
    async def searching(self) -> AsyncIterator[None]:
        yield

    async def bond(self, mac: str) -> BluetoothDevice:
        self._memory.set(bonded=tuple(sorted({*self._memory.read().bonded, mac})))
        return _gamepad(bonded=True)

    async def remove(self, mac: str) -> None:
        self._memory.set(bonded=tuple(each for each in self._memory.read().bonded if each != mac))


def _gamepad(bonded: bool) -> BluetoothDevice:
    return BluetoothDevice(
        PAD_MAC,
        "Simulated gamepad",
        gamepad=True,
        in_range=True,
        paired=bonded,
        trusted=bonded,
        connected=bonded,
    )
