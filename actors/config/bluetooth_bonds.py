"""Pairs gamepads, and lists and removes Bluetooth bonds (saved pairings).

Every bonded device that is not a gamepad counts as a phone.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Collection, Iterator, Sequence

from actors.config.backends import BackendError, BluetoothBackend, BluetoothDevice, PairError
from actors.config.exclusive_operation import ExclusiveOperation
from protocols import pad
from protocols.boards import Board
from protocols.pad import PairFailure
from protocols.system import Phone

POLL_S = 0.25
SECOND_GAMEPAD_WAIT_S = 1.0
"""After finding a gamepad, search this much longer in case there is a second one."""
FIND_AGAIN_S = 15.0
"""How long to search for the gamepad again, after the adapter has restarted."""

log = logging.getLogger(__name__)


class BluetoothBonds:
    """`on_reservation` is called when `radio` has changed."""

    def __init__(self, backend: BluetoothBackend, on_reservation: Callable[[], None]) -> None:
        self.radio = pad.RadioReservation(reserved=False)
        self._on_reservation = on_reservation
        self._backend = backend
        self._exclusive = ExclusiveOperation()

    async def pads(self) -> tuple[pad.Pad, ...]:
        devices = await self._backend.devices()
        return tuple(_as_pad(each) for each in devices if each.paired and _is_pad(each))

    async def phones(self) -> tuple[Phone, ...]:
        phones = [each for each in await self._backend.devices() if _is_phone(each)]
        return tuple(Phone.model_validate(each, from_attributes=True) for each in phones)

    async def forget_pad(self, mac: str) -> bool:
        # Remote clients may call `pad.forget`, and they must not be able to unpair a phone.
        return await self._remove_if_listed(mac, await self.pads())

    async def revoke_phone(self, mac: str) -> bool:
        return await self._remove_if_listed(mac, await self.phones())

    async def reloaded(self, macs: Collection[str]) -> set[str]:
        """Those of these revoked bonds that BlueZ has loaded again."""
        devices = await self._backend.devices()
        if self._exclusive.current:  # The owner may be pairing one of them again.
            return set()
        return {each.mac for each in devices if each.paired and each.mac in macs}

    async def remove_again(self, macs: Collection[str]) -> None:
        for mac in macs:
            await self._backend.remove(mac)
            log.info("removed the revoked bond with %s again", mac)

    async def pair(self, mac: str | None, search_s: float, board: Board) -> pad.PairOutcome:
        with self._exclusive.running("pairing a gamepad"):
            try:
                device = await self._find(mac, search_s)
                if device.paired or board.bonds_while_advertising:
                    device = await self._bond(device)
                else:
                    device = await self._bond_without_btd(device.mac)
            except PairError as error:
                log.warning("could not pair a gamepad (%s): %s", error.reason, error)
                return pad.NotPaired(reason=error.reason, detail=str(error))
            log.info("paired with %r at %s", device.name, device.mac)
            return pad.Paired(pad=_as_pad(device))

    async def _remove_if_listed(self, mac: str, bonds: Sequence[pad.Pad | Phone]) -> bool:
        if listed := any(bond.mac == mac for bond in bonds):
            await self._backend.remove(mac)
            log.info("removed the bond with %s", mac)
        return listed

    async def _find(self, mac: str | None, search_s: float) -> BluetoothDevice:
        try:
            async with self._backend.discovering():
                found = await self._search(mac, search_s)
            bonded = await self.pads()
        except BackendError as error:
            raise PairError(PairFailure.NO_ADAPTER, error.message) from None
        if len(found) > 1:
            listed = ", ".join(f"{device.mac} ({device.name})" for device in found[:8])
            raise PairError(PairFailure.AMBIGUOUS, f"give the address of one of {listed}")
        if not found:
            detail = f"found no {mac or 'gamepad'} in pairing mode: hold its pairing button"
            if bonded and not mac:
                detail += "; to pair a bonded one again, forget it first"
            raise PairError(PairFailure.NOT_FOUND, detail)
        if _is_phone(found[0]):
            raise PairError(PairFailure.REJECTED, f"{mac} is bonded as a phone")
        return found[0]

    async def _search(self, mac: str | None, search_s: float) -> list[BluetoothDevice]:
        clock = asyncio.get_running_loop().time
        deadline = clock() + search_s
        while True:
            found = [each for each in await self._backend.devices() if _is_candidate(each, mac)]
            if (found and mac) or clock() >= deadline:
                return found
            if found:
                deadline = min(deadline, clock() + SECOND_GAMEPAD_WAIT_S)
            await asyncio.sleep(POLL_S)

    async def _bond_without_btd(self, mac: str) -> BluetoothDevice:
        """Some boards cannot bond while btd advertises, so btd must first release the radio."""
        with self._radio_reserved():
            try:
                await self._backend.restart_adapter()
            except BackendError as error:
                raise PairError(PairFailure.NO_ADAPTER, error.message) from None
            # The restart makes BlueZ forget every device that is not bonded.
            return await self._bond(await self._find(mac, FIND_AGAIN_S))

    @contextlib.contextmanager
    def _radio_reserved(self) -> Iterator[None]:
        self.radio = pad.RadioReservation(reserved=True)
        self._on_reservation()
        try:
            yield
        finally:
            self.radio = pad.RadioReservation(reserved=False)
            self._on_reservation()

    async def _bond(self, device: BluetoothDevice) -> BluetoothDevice:
        try:
            async with asyncio.timeout(pad.BOND_TIMEOUT_S):
                bonded = await self._backend.bond(device.mac)
        except TimeoutError:
            detail = f"{device.mac} did not finish pairing within {pad.BOND_TIMEOUT_S:g} s"
            raise PairError(PairFailure.TIMEOUT, detail) from None
        except BackendError as error:
            raise PairError(PairFailure.OTHER, error.message) from None
        if device.paired and not bonded.connected:
            detail = f"{device.mac} is bonded but will not connect: wake it, or forget it and retry"
            raise PairError(PairFailure.OTHER, detail)
        return bonded


def _is_candidate(device: BluetoothDevice, mac: str | None) -> bool:
    if mac:
        return device.mac == mac and (device.in_range or device.paired)
    return device.gamepad and device.in_range and not device.paired


def _is_pad(device: BluetoothDevice) -> bool:
    # Some gamepads do not advertise their type. They can be recognised by `trusted`, because the
    # robot sets that flag only when it pairs a gamepad.
    return device.gamepad or device.trusted


def _is_phone(device: BluetoothDevice) -> bool:
    return device.paired and not _is_pad(device)


def _as_pad(device: BluetoothDevice) -> pad.Pad:
    return pad.Pad.model_validate(device, from_attributes=True)
