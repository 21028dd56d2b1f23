"""configd's worker. Each async handler runs as its own task, so its waits delay no other call."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from actors.config import driver_guard, owner_settings, system_queries, tokens
from actors.config.async_store import AsyncStore
from actors.config.backends import BackendError, BluetoothBackend, HostBackend, Power
from actors.config.behaviours.handlers import BehaviourHandlers
from actors.config.behaviours.service import BehaviourService
from actors.config.bluetooth_bonds import BluetoothBonds
from actors.config.revoker import Revoker
from actors.config.wifi_networks import WifiNetworks
from actors.runtime.class_loader import resolve
from actors.runtime.dispatch import serves
from actors.runtime.rpc_messages import Call
from protocols import consent, net, pad, robot, settings_change, system
from protocols.base_models import NoParams
from protocols.config_store_format import RevocationKind
from protocols.errors import RpcError
from protocols.net import Removed

REBOOT_DELAY_S = 3
"""Long enough for the answer to `system.reboot` to reach a phone over BLE."""
PAD_STATUS_TIMEOUT_S = 4.0

log = logging.getLogger(__name__)


class ConfigActor(BehaviourHandlers):
    late_imports = ("protocols.robotd_toml", "tomlkit")

    def on_start(self) -> None:
        layout = self.launch.layout
        settings = self.settings
        self._host: HostBackend = resolve(settings.host.backend)(layout, settings)
        self._networks = WifiNetworks(resolve(settings.wifi.backend)(layout, settings))
        if settings.wifi.reconnect_s:
            self._networks.stay_connected(self.spawn, settings.wifi.reconnect_s)
        bluetooth: BluetoothBackend = resolve(settings.bluetooth.backend)(layout, settings)
        self.spawn(bluetooth.repair_gamepad_links())
        self._bonds = BluetoothBonds(bluetooth, self._publish_radio)
        self._default_name = system_queries.default_name(self._host.serial(), layout)
        self._reboot_task: asyncio.Task[None] | None = None
        self._grants_task: asyncio.Task[None] | None = None
        self._store = AsyncStore(layout)
        for warning in self._store.warnings():
            log.warning("%s", warning)
        self._revoker = Revoker(self._store, self._bonds, self._publish_grants, self.spawn)
        self.behaviours = BehaviourService(self, self._host)

    @serves(net.STATUS)
    async def _net_status(self, _: Call[NoParams]) -> net.NetStatus:
        return await self._networks.status()

    @serves(net.SCAN)
    async def _scan(self, _: Call[NoParams]) -> net.Networks:
        return await self._networks.scan()

    @serves(net.CONNECT)
    async def _connect(self, call: Call[net.Connect]) -> net.JoinOutcome:
        return await self._networks.connect(call.params.ssid, call.params.psk)

    @serves(net.FORGET)
    async def _forget_network(self, call: Call[net.Forget]) -> Removed:
        removed = await self._networks.forget(call.params.ssid)
        if removed and (cause := await self._store.save()):
            warning = f"forgotten now, but that may not survive a reboot ({cause})"
            return Removed(removed=True, warning=warning)
        return Removed(removed=removed)

    @serves(pad.STATUS)
    async def _pad_status(self, _: Call[NoParams]) -> pad.PadStatus:
        units = self.loop.create_task(
            system_queries.units(self._host, self.launch.layout, ["padd"])
        )
        try:
            pads = await asyncio.wait_for(self._bonds.pads(), PAD_STATUS_TIMEOUT_S)
        except (BackendError, TimeoutError) as error:
            reason = str(error) or "the Bluetooth service does not answer"
            return pad.PadStatus(pads=(), driver=(await units)[0].state, unavailable=reason)
        return pad.PadStatus(pads=pads, driver=(await units)[0].state)

    @serves(pad.PAIR)
    def _pair(self, call: Call[pad.Pair]) -> None:
        self._unless_outranked(call, partial(self._pair_pad, call.params))

    async def _pair_pad(self, request: pad.Pair) -> pad.PairOutcome:
        board = await asyncio.to_thread(owner_settings.declared_board, self.launch.layout)
        outcome = await self._bonds.pair(request.mac, request.search_s, board)
        if isinstance(outcome, pad.Paired):
            await self._revoker.allow_bonds({outcome.pad.mac})
        return outcome

    @serves(pad.WATCH_RADIO)
    def _watch_radio(self, _: Call[NoParams]) -> pad.RadioReservation:
        return self._bonds.radio

    def _publish_radio(self) -> None:
        self.publish(pad.RADIO, self._bonds.radio)

    @serves(pad.FORGET)
    def _forget_pad(self, call: Call[system.Device]) -> None:
        forget = partial(self._revoker.remove_bond, self._bonds.forget_pad, call.params.mac)
        self._unless_outranked(call, forget)

    @serves(system.PHONES)
    async def _phones(self, _: Call[NoParams]) -> system.Phones:
        return system.Phones(phones=await self._bonds.phones())

    @serves(system.REVOKE_PHONE)
    async def _revoke_phone(self, call: Call[system.Device]) -> Removed:
        return await self._revoker.remove_bond(self._bonds.revoke_phone, call.params.mac)

    @serves(system.INFO)
    async def _info(self, _: Call[NoParams]) -> system.Info:
        return system.Info(
            name=(await self._store.read()).name or self._default_name,
            serial=self._host.serial(),
            uptime_seconds=int(self._host.uptime_s()),
            simulated=self._host.simulated or None,
            warnings=self._store.warnings() or None,
        )

    @serves(system.SERVICES)
    async def _services(self, _: Call[NoParams]) -> list[system.Unit]:
        return await system_queries.units(self._host, self.launch.layout, system.DAEMONS)

    @serves(system.LOGS)
    async def _logs(self, call: Call[system.LogQuery]) -> system.Logs:
        return await system_queries.logs(self._host, call.params)

    @serves(system.SET_NAME)
    async def _set_name(self, call: Call[system.SetName]) -> system.Named:
        await self._store.write(lambda store: store.set(name=call.params.name))
        return system.Named(name=call.params.name)

    @serves(settings_change.CHANGE)
    async def _change_settings(self, call: Call[settings_change.Change]) -> settings_change.Changed:
        layout = self.launch.layout
        values = call.params.values
        changed = await self._store.write(lambda _: owner_settings.change(layout, values))
        log.info("changed the settings %s", ", ".join(values))
        return settings_change.Changed(path=str(layout.owner_settings), changed=changed)

    @serves(system.PAIRING_PIN)
    async def _pin(self, _: Call[Any]) -> system.PairingPin:
        pin = (await self._store.read()).pairing_pin
        return system.PairingPin(pin=pin, is_default=pin == system.WELL_KNOWN_PIN)

    @serves(system.SET_PAIRING_PIN)
    async def _set_pin(self, call: Call[system.SetPin]) -> system.PairingPin:
        await self._store.write(lambda store: store.set(pairing_pin=call.params.pin))
        return await self._pin(call)

    @serves(system.REBOOT)
    def _reboot(self, call: Call[NoParams]) -> None:
        self._unless_outranked(call, self._schedule_reboot)

    async def _schedule_reboot(self) -> system.Countdown:
        await self._host.check_power(Power.REBOOT)
        if self._reboot_task is None or self._reboot_task.done():
            self._reboot_task = self.spawn(self._reboot_after_delay())
        return system.Countdown(in_seconds=REBOOT_DELAY_S)

    async def _reboot_after_delay(self) -> None:
        await asyncio.sleep(REBOOT_DELAY_S)
        log.warning("rebooting")
        try:
            await self._host.power(Power.REBOOT)
        except BackendError as error:
            log.error("could not reboot: %s", error)

    @serves(system.POWER_OFF)
    async def _power_off(self, _: Call[NoParams]) -> system.Countdown:
        if self._reboot_task:
            self._reboot_task.cancel()  # A pending reboot must not override the power-off.
        log.warning("powering off")
        await self._host.power(Power.OFF)
        return system.Countdown(in_seconds=0)

    @serves(consent.CREATE_TOKEN)
    async def _create_token(self, call: Call[consent.CreateToken]) -> consent.NewToken:
        asked = call.params
        token = await self._store.write(
            lambda store: tokens.create(store, asked.kind, asked.name, int(time.time()))
        )
        log.info("made the %s token %r", token.kind, token.name)
        self._publish_grants()
        return token

    @serves(consent.LIST_TOKENS)
    async def _list_tokens(self, _: Call[NoParams]) -> consent.Tokens:
        stored = await self._store.read()
        return consent.Tokens(tokens=tuple(consent.Token(**t.model_dump()) for t in stored.tokens))

    @serves(consent.REVOKE_TOKEN)
    async def _revoke_token(self, call: Call[consent.RevokeToken]) -> Removed:
        name = call.params.name
        known = self._store.current.has_token(name) or (await self._store.read()).has_token(name)
        # An unreadable store may hold the token, which would work again once it can be read.
        if not known and not self._store.is_unreadable:
            return Removed(removed=False)
        log.info("revoked the token %r", name)
        return Removed(removed=True, warning=await self._revoker.revoke(RevocationKind.TOKEN, name))

    @serves(consent.SET_CONSENT)
    async def _set_consent(self, call: Call[consent.SetConsent]) -> consent.Consent:
        choice = consent.Consent(granted=call.params.granted, changed_at=int(time.time()))
        if not choice.granted:
            log.info("consent is withdrawn")
            warning = await self._revoker.revoke(RevocationKind.CONSENT)
            return self._store.current.consent.model_copy(update={"warning": warning})
        await self._store.write(lambda store: store.set(consent=choice))
        log.info("consent is given")
        self._publish_grants()
        return self._store.current.consent

    @serves(consent.CONSENT_STATUS)
    async def _consent(self, _: Call[NoParams]) -> consent.Consent:
        choice = (await self._store.read()).consent
        warning = self._store.unsaved_warning(RevocationKind.CONSENT)
        return choice.model_copy(update={"warning": warning})

    @serves(consent.SUBSCRIBE)
    async def _subscribe(self, _: Call[NoParams]) -> consent.Grants:
        return (await self._store.read()).grants

    def on_subscriptions_changed(self) -> None:
        self._publish_radio()  # A worker that was restarted holds no reservation.
        if self._grants_task:
            self._grants_task.cancel()
        if consent.GRANTS.name in self.subscribed_events:
            self._grants_task = self.spawn(self._repeat_grants())

    async def _repeat_grants(self) -> None:
        """Keep publishing the tokens and consent: a slow or new subscriber may miss one event."""
        while True:
            self._publish_grants()
            await asyncio.sleep(consent.GRANTS_REPEAT_S)
            await self._store.read()

    def _publish_grants(self) -> None:
        self.publish(consent.GRANTS, self._store.current.grants)

    def _unless_outranked(self, call: Call[Any], act: Callable[[], Awaitable[object]]) -> None:
        """Answer with the result of `act`, unless a driver of higher priority has the legs."""

        def on_answer(answer: robot.RestartSafety | RpcError) -> None:
            if error := driver_guard.refusal(call.method, call.caller.peer, answer):
                self.answer(call, error)
            else:
                self._answer_with_result(call, act())

        if driver_guard.is_exempt(call.caller.peer):
            self._answer_with_result(call, act())
        else:
            timeout_s = driver_guard.ROBOTD_TIMEOUT_S
            self.request(robot.SAFE_TO_RESTART, NoParams(), on_answer, timeout_s)
