"""configd's worker. Each async handler runs as its own task, so its waits delay no other call."""

import asyncio
import logging
import time
from typing import Any

from actors.config import system_queries, tokens
from actors.config.backends import BackendError, HostBackend, Power
from actors.config.bluetooth_bonds import BluetoothBonds
from actors.config.settings import ConfigSettings
from actors.config.store import ConfigStore
from actors.config.wifi_networks import WifiNetworks
from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.class_loader import resolve
from actors.runtime.dispatch import serves
from actors.runtime.rpc_messages import Call
from protocols import consent, net, pad, system
from protocols.base_models import NoParams
from protocols.net import Removed

REBOOT_DELAY_S = 3
"""Long enough for the answer to `system.reboot` to reach a phone over BLE."""
PAD_STATUS_TIMEOUT_S = 4.0

log = logging.getLogger(__name__)


class ConfigActor(AsyncioActor[ConfigSettings]):
    def on_start(self) -> None:
        layout = self.launch.layout
        settings = self.settings
        self._host: HostBackend = resolve(settings.host.backend)(layout, settings)
        self._networks = WifiNetworks(resolve(settings.wifi.backend)(layout, settings))
        self._bonds = BluetoothBonds(resolve(settings.bluetooth.backend)(layout, settings))
        self._default_name = system_queries.default_name(self._host.serial(), layout)
        self._reboot_task: asyncio.Task[None] | None = None
        self._grants_task: asyncio.Task[None] | None = None
        self._store = ConfigStore(layout)
        self._store.read()  # Creates the store at the first start, and detects a damaged file.
        for warning in self._store.warnings():
            log.warning("%s", warning)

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
        return Removed(removed=await self._networks.forget(call.params.ssid))

    @serves(pad.STATUS)
    async def _pad_status(self, _: Call[NoParams]) -> pad.PadStatus:
        states = self.loop.create_task(system_queries.states(self._host, ["padd"]))
        try:
            pads = await asyncio.wait_for(self._bonds.pads(), PAD_STATUS_TIMEOUT_S)
        except (BackendError, TimeoutError) as error:
            reason = str(error) or "the Bluetooth service does not answer"
            return pad.PadStatus(pads=(), driver=(await states)["padd"], unavailable=reason)
        return pad.PadStatus(pads=pads, driver=(await states)["padd"])

    @serves(pad.PAIR)
    async def _pair(self, call: Call[pad.Pair]) -> pad.PairOutcome:
        return await self._bonds.pair(call.params.mac, call.params.search_s)

    @serves(pad.FORGET)
    async def _forget_pad(self, call: Call[system.Device]) -> Removed:
        return Removed(removed=await self._bonds.forget_pad(call.params.mac))

    @serves(system.PHONES)
    async def _phones(self, _: Call[NoParams]) -> system.Phones:
        return system.Phones(phones=await self._bonds.phones())

    @serves(system.REVOKE_PHONE)
    async def _revoke_phone(self, call: Call[system.Device]) -> Removed:
        return Removed(removed=await self._bonds.revoke_phone(call.params.mac))

    @serves(system.INFO)
    def _info(self, _: Call[NoParams]) -> system.Info:
        return system.Info(
            name=self._store.read().name or self._default_name,
            serial=self._host.serial(),
            uptime_seconds=int(self._host.uptime_s()),
            simulated=self._host.simulated or None,
            warnings=self._store.warnings() or None,
        )

    @serves(system.SERVICES)
    async def _services(self, _: Call[NoParams]) -> list[system.Unit]:
        return await system_queries.services(self._host, self.launch.layout)

    @serves(system.LOGS)
    async def _logs(self, call: Call[system.LogQuery]) -> system.Logs:
        return await system_queries.logs(self._host, call.params)

    # Handlers write the store in a thread, because an fsync on an SD card can take seconds.

    @serves(system.SET_NAME)
    async def _set_name(self, call: Call[system.SetName]) -> system.Named:
        await asyncio.to_thread(self._store.set, name=call.params.name)
        return system.Named(name=call.params.name)

    @serves(system.PAIRING_PIN)
    def _pin(self, _: Call[Any]) -> system.PairingPin:
        pin = self._store.read().pairing_pin
        return system.PairingPin(pin=pin, is_default=pin == system.WELL_KNOWN_PIN)

    @serves(system.SET_PAIRING_PIN)
    async def _set_pin(self, call: Call[system.SetPin]) -> system.PairingPin:
        await asyncio.to_thread(self._store.set, pairing_pin=call.params.pin)
        return self._pin(call)

    @serves(system.REBOOT)
    async def _schedule_reboot(self, _: Call[NoParams]) -> system.Countdown:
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
        token = await asyncio.to_thread(
            tokens.create, self._store, call.params.kind, call.params.name, int(time.time())
        )
        log.info("made the %s token %r", token.kind, token.name)
        self._publish_grants()
        return token

    @serves(consent.LIST_TOKENS)
    def _list_tokens(self, _: Call[NoParams]) -> consent.Tokens:
        listed = [consent.Token(**token.model_dump()) for token in self._store.read().tokens]
        return consent.Tokens(tokens=tuple(listed))

    @serves(consent.REVOKE_TOKEN)
    async def _revoke_token(self, call: Call[consent.RevokeToken]) -> Removed:
        if removed := await asyncio.to_thread(tokens.revoke, self._store, call.params.name):
            log.info("revoked the token %r", call.params.name)
            self._publish_grants()
        return Removed(removed=removed)

    @serves(consent.SET_CONSENT)
    async def _set_consent(self, call: Call[consent.SetConsent]) -> consent.Consent:
        choice = consent.Consent(granted=call.params.granted, changed_at=int(time.time()))
        await asyncio.to_thread(self._store.set, consent=choice)
        log.info("consent is %s", "given" if choice.granted else "withdrawn")
        self._publish_grants()
        return choice

    @serves(consent.CONSENT_STATUS)
    def _consent(self, _: Call[NoParams]) -> consent.Consent:
        return self._store.read().consent

    @serves(consent.SUBSCRIBE)
    def _subscribe(self, _: Call[NoParams]) -> consent.Grants:
        return self._store.read().grants

    def on_subscriptions_changed(self) -> None:
        if self._grants_task:
            self._grants_task.cancel()
        if consent.GRANTS.name in self.subscribed_events:
            self._grants_task = self.spawn(self._repeat_grants())

    async def _repeat_grants(self) -> None:
        """Keep publishing the tokens and consent: a slow or new subscriber may miss one event."""
        while True:
            self._publish_grants()
            await asyncio.sleep(consent.GRANTS_REPEAT_S)

    def _publish_grants(self) -> None:
        self.publish(consent.GRANTS, self._store.read().grants)
