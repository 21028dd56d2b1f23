"""robotd and a gateway in virtual time, joined to their clients by a real unix socket.

The socket actor and the gateway each have an event loop, which does not run while they are frozen.
"""

import asyncio
import errno
import gc
import os
import time
from functools import partial

from actors.robot import halt_latch
from actors.runtime.socket_activation import listen
from ducklib.files import replace_file
from ducksim.physics import TICK_S
from ducksim.virtual.workers import InlineIo
from protocols.services import ROBOTD
from protocols.session import Peer
from protocols.system import PairingPin
from protocols.via_and_priority import Priority, Via
from tests.faults.links import Link, SocketLink
from tests.support.virtual_robot import VirtualControl, VirtualRobot, VirtualSocket
from transports.ble.pin_gate import PinGate
from transports.ble.pin_lockout import PinLockout
from transports.ble.session import PhoneSession
from transports.rpc import limits
from transports.rpc.gateway import Gateway
from transports.rpc.session import PeerChannel, PeerSession
from transports.unix.connection import UnixConnection

_PIN = "123456"
_ROUNDS_PER_TICK = 200
"""How often each event loop may run in one tick, if it stays busy."""
_SERVICE_RESTART_S = 2.0


class Process:
    """An event loop on the virtual clock."""

    def __init__(self):
        self.loop = asyncio.SelectorEventLoop()
        self.frozen = False

    def run_once(self):
        """Returns whether there was anything to do."""
        if self.frozen or self.loop.is_closed():
            return False
        busy = bool(self.loop._ready or self.loop._selector.select(0))
        self.loop.call_soon(self.loop.stop)
        self.loop.run_forever()
        return busy

    def kill(self):
        if not self.loop.is_closed():
            self.loop.set_exception_handler(lambda *_: None)
            for task in asyncio.all_tasks(self.loop):
                task.cancel()
            for transport in list(self.loop._transports.values()):
                transport.abort()
            self.frozen = False
            for _ in range(3):
                self.run_once()
            self.loop.close()


class GatewayLink(Link, PeerChannel):
    """A peer of the same session and gateway classes that mediad, btd and flockd use."""

    def __init__(self, process, layout, transport):
        super().__init__()
        self._process = process
        if transport == "ble":
            gateway = Gateway(layout, Via.BLE, Peer(rank=Priority.APP, name="a phone"))
            fetch_pin = lambda on_reply: on_reply(PairingPin(pin=_PIN, is_default=False))  # noqa: E731
            gate = PinGate(gateway, PinLockout(), fetch_pin, lambda _: None, time.monotonic)
            self._phone = PhoneSession("phone", gate, self._take_chunks)
            self._receive = lambda line: self._phone.feed(line + b"\n", 517)
            self._unread = b""
            self.call("system.authenticate", pin=_PIN)
        else:
            via, priority = (Via.NETWORK, Priority.NETWORK)
            if transport == "mqtt":
                via, priority = (Via.MQTT, Priority.FLOCK)
            gateway = Gateway(layout, via, Peer(rank=priority, name="a peer"))
            channel = type("Channel", (PeerChannel,), {"write": lambda _, line: self.take(line)})
            row = getattr(limits, transport.upper())
            self._receive = PeerSession(row, channel(), gateway, time.monotonic).receive

    def write(self, line):
        self._process.loop.call_soon(self._receive, line.encode())

    def _take_chunks(self):
        self._unread += b"".join(self._phone.take_chunks(100))
        *lines, self._unread = self._unread.split(b"\n")
        for line in lines:
            self.take(line)


class VirtualRig:
    promptly_s = 0.1
    patience_s = 30.0

    def __init__(self, root, seed, monkeypatch):
        monkeypatch.setattr(gc, "freeze", lambda: None)  # Or no case's robot would be freed.
        self._duck = duck = VirtualRobot(root, seed).stand().with_settings_file()
        duck.disconnect_all()
        monkeypatch.setattr(time, "monotonic", lambda: duck.system.now)
        monkeypatch.setattr(halt_latch, "replace_file", self._replace_file)
        monkeypatch.setattr(InlineIo, "write_and_reply", self._write_unless_stalled())
        monkeypatch.setattr(VirtualSocket, "configd_is_down", False)
        monkeypatch.setattr(VirtualSocket, "on_power_off", self._on_power_off)
        self.socket_path = duck.layout.socket(ROBOTD)
        self.powered_off = False
        self._gateway = Process()
        self._gateway_link = None
        self._socket_actor = self._server = self._listener = None
        self._restart_at = None
        self._disk = None
        self._stalled_writes = []
        self._follow_socket_actor()

    def close(self):
        self._gateway.kill()
        self._stop_listening()

    @property
    def now(self):
        return self._duck.system.now

    @property
    def has_torque(self):
        return any(self._duck.robot.bus.torques)

    @property
    def standing(self):
        return self._duck.standing

    @property
    def halt_is_on_disk(self):
        return halt_latch.load(self._duck.layout) is not None

    def connect(self, transport):
        if transport in ("unix", "gamepad"):
            link = SocketLink(self.socket_path)
            if transport == "gamepad":
                link.call("peer.declare", rank="gamepad", name="gamepad")
            return link
        self._gateway_link = GatewayLink(self._gateway, self._duck.layout, transport)
        return self._gateway_link

    def step(self, pump):
        system = self._duck.system
        if system.ended and self._restart_at is None:
            self._kill_robotd()
        if self._restart_at is not None and self.now >= self._restart_at:
            self._restart_at = None
            self._duck.start_robotd()
            self._duck.disconnect_all()
        for _ in range(_ROUNDS_PER_TICK):
            self._follow_socket_actor()
            pump()
            busy = [each.run_once() for each in (self._gateway, self._server) if each]
            self._duck.system.advance(0)
            if not any(busy):
                break
        self._duck.run(TICK_S)

    def inject(self, kind, **details):
        if kind == "unplugged":
            self._duck.line.plugged = False
        else:
            self._duck.inject(kind, **details)

    def clear_bus(self):
        self._duck.line.plugged = True
        self._duck.robot.bus.clear()

    def break_disk(self, how):
        self._disk = how

    def kill(self, target, transport):
        if target == "gateway":
            self._gateway.kill()
            if self._gateway_link:
                self._gateway_link.close()
        elif target == "configd":
            VirtualSocket.configd_is_down = True
        elif target in ("supervisor", "robotd"):
            self._kill_robotd()
        else:
            VirtualControl.boot_s = 0.1
            for pid in self._pids(target):
                self._duck.system.kill(pid)

    def freeze(self, target, transport):
        self._gateway.frozen |= target == "gateway"
        VirtualSocket.configd_is_down |= target == "configd"
        for pid in self._pids(target):
            self._duck.system.freeze(pid)

    def repair(self):
        """End the faults of processes and of the disk."""
        self._gateway.frozen = False
        self._duck.system.thaw()
        VirtualSocket.configd_is_down = False
        self._disk = None
        while self._stalled_writes:
            self._stalled_writes.pop(0)()

    def _pids(self, target):
        system = self._duck.system
        actors = {role: system.actor(role) for role in ("control", "socket", "io")}
        actors["supervisor"] = system.supervisor
        return [each.pid for role, each in actors.items() if each and target in (role, "robotd")]

    def _kill_robotd(self):
        for pid in self._pids("robotd"):
            self._duck.system.kill(pid)
        self._restart_at = self.now + _SERVICE_RESTART_S

    def _follow_socket_actor(self):
        """Keep a listening socket for as long as the present socket actor lives."""
        actor = self._duck.system.actor("socket")
        if actor is not self._socket_actor:
            self._stop_listening()
            self._socket_actor = actor
            if actor:
                self._server = Process()
                connection = partial(UnixConnection, actor.open_session, actor.settings.access)
                loop = self._server.loop
                listening = loop.create_unix_server(connection, sock=listen(self.socket_path))
                self._listener = loop.run_until_complete(listening)
        if actor:
            self._server.frozen = self._duck.system.is_frozen(actor.pid)

    def _stop_listening(self):
        if self._server:
            self._listener.close()
            self._server.kill()
        self._server = None

    def _on_power_off(self):
        self.powered_off = True

    def _replace_file(self, path, data):
        if code := {"full": errno.ENOSPC, "read-only": errno.EROFS}.get(self._disk):
            raise OSError(code, os.strerror(code))
        replace_file(path, data, durable=False)

    def _write_unless_stalled(self):
        save = InlineIo.write_and_reply

        def save_now_or_later(io, request, write):
            def save_if_alive():
                if self._duck.system.actor("io") is io:
                    save(io, request, write)

            if self._disk == "stalled":
                self._stalled_writes.append(save_if_alive)
            else:
                save(io, request, write)

        return save_now_or_later
