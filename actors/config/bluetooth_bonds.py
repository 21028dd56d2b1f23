"""Bluetooth bonds. Each is a gamepad's or a phone's, so none is left off both lists."""

import asyncio
import logging

from actors.config.backends import BackendError, BluetoothBackend, BluetoothDevice, PairError
from actors.config.exclusive_operation import ExclusiveOperation
from protocols import pad
from protocols.pad import PairFailure
from protocols.system import Phone

POLL_S = 0.25
SETTLE_S = 1.0
"""How long after one gamepad is heard a second may still make the choice ambiguous."""

log = logging.getLogger(__name__)


class BluetoothBonds:
    def __init__(self, radio: BluetoothBackend) -> None:
        self._radio = radio
        self._turn = ExclusiveOperation()

    async def pads(self) -> tuple[pad.Pad, ...]:
        return tuple(_as_pad(d) for d in await self._radio.devices() if d.paired and _is_pad(d))

    async def phones(self) -> tuple[Phone, ...]:
        bonded = [d for d in await self._radio.devices() if d.paired and not _is_pad(d)]
        return tuple(Phone(mac=d.mac, name=d.name, connected=d.connected) for d in bonded)

    async def forget_pad(self, mac: str) -> bool:
        # Network peers may call this, so it must not reach a phone's bond.
        return await self._remove(mac, [each.mac for each in await self.pads()])

    async def revoke_phone(self, mac: str) -> bool:
        return await self._remove(mac, [each.mac for each in await self.phones()])

    async def pair(self, mac: str | None, search_s: float) -> pad.PairOutcome:
        with self._turn.take("pairing a gamepad"):
            try:
                device = await self._bond(await self._find(mac, search_s))
            except PairError as error:
                log.warning("could not pair a gamepad (%s): %s", error.reason, error)
                return pad.NotPaired(reason=error.reason, detail=str(error))
            log.info("paired with %r at %s", device.name, device.mac)
            return pad.Paired(pad=_as_pad(device))

    async def _remove(self, mac: str, among: list[str]) -> bool:
        if mac in among:
            await self._radio.remove(mac)
            log.info("dropped the bond with %s", mac)
        return mac in among

    async def _find(self, mac: str | None, search_s: float) -> BluetoothDevice:
        try:
            async with self._radio.searching():
                found = await self._search(mac, search_s)
            bonded = await self.pads()
        except BackendError as error:
            raise PairError(PairFailure.NO_ADAPTER, error.message) from None
        if len(found) > 1:
            listed = ", ".join(f"{device.mac} ({device.name})" for device in found[:8])
            raise PairError(PairFailure.AMBIGUOUS, f"give the address of one of {listed}")
        if not found:
            detail = f"heard no {mac or 'gamepad'} in pairing mode: hold its pairing button"
            if bonded and not mac:
                detail += "; to pair a bonded one afresh, forget it first"
            raise PairError(PairFailure.NOT_FOUND, detail)
        if found[0].paired and not _is_pad(found[0]):
            raise PairError(PairFailure.REJECTED, f"{mac} is bonded as a phone")
        return found[0]

    async def _search(self, mac: str | None, search_s: float) -> list[BluetoothDevice]:
        clock = asyncio.get_running_loop().time
        deadline = clock() + search_s
        while True:
            found = [device for device in await self._radio.devices() if _wanted(device, mac)]
            if (found and mac) or clock() >= deadline:
                return found
            if found:
                deadline = min(deadline, clock() + SETTLE_S)
            await asyncio.sleep(POLL_S)

    async def _bond(self, device: BluetoothDevice) -> BluetoothDevice:
        try:
            async with asyncio.timeout(pad.BOND_TIMEOUT_S):
                bonded = await self._radio.bond(device.mac)
        except TimeoutError:
            detail = f"{device.mac} did not finish pairing within {pad.BOND_TIMEOUT_S:g} s"
            raise PairError(PairFailure.TIMEOUT, detail) from None
        except BackendError as error:
            raise PairError(PairFailure.OTHER, error.message) from None
        if device.paired and not bonded.connected:
            detail = f"{device.mac} is bonded but will not connect: wake it, or forget it and retry"
            raise PairError(PairFailure.OTHER, detail)
        return bonded


def _wanted(device: BluetoothDevice, mac: str | None) -> bool:
    if mac:
        return device.mac == mac and (device.in_range or device.paired)
    return device.gamepad and device.in_range and not device.paired


def _is_pad(device: BluetoothDevice) -> bool:
    # Not every gamepad says what it is, but only `pair` grants trust.
    return device.gamepad or device.trusted


def _as_pad(d: BluetoothDevice) -> pad.Pad:
    return pad.Pad(
        mac=d.mac, name=d.name, paired=d.paired, trusted=d.trusted, connected=d.connected
    )
