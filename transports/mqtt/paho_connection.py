"""One connection to an MQTT broker: paho, driven by the asyncio loop instead of its own thread.

Messages are handled as they are read, so a slow `on_message` delays reading and no queue grows.
aiomqtt does the same job, but keeps paho's slow reading: see `paho_workarounds`.
"""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from protocols.flock_membership_record import Broker
from transports.mqtt.paho_workarounds import BufferedClient
from transports.mqtt.whole_second import until_next_second

KEEPALIVE_S = 5
CONNECT_TIMEOUT_S = 3.0
SUBSCRIBE_TIMEOUT_S = 10.0
MAX_UNSENT = 4096


class SessionError(Exception):
    """Why the broker cannot be used, worded for the robot's owner."""


@dataclass(eq=False)
class MqttSession:
    broker: Broker
    client_id: str
    qos_by_topic: Mapping[str, int]
    on_message: Callable[[str, bytes, bool], None]  # Takes the topic, payload and retain flag.

    def __post_init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._subscribed = False
        self._state_changed = asyncio.Event()
        self._error: Exception | None = None
        self._socket: socket.socket | None = None
        self._unsent = 0
        self._client = BufferedClient(self.client_id)
        self._client.connect_timeout = CONNECT_TIMEOUT_S
        self._client.max_inflight_messages = 0  # No limit.
        self._client.max_queued_messages = MAX_UNSENT
        self._client.username_pw_set(self.broker.username, self.broker.password)

    async def open(self) -> None:
        """Connect and subscribe. Raises SessionError."""
        await asyncio.to_thread(self._connect)
        client = self._client
        self._socket = cast(socket.socket | None, client.socket())
        if self._socket is None:
            raise SessionError("the broker hung up")
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_socket_close = self._on_socket_close
        self._loop.add_reader(self._socket, self._on_readable)
        self._flush()
        await self._wait_for_change(SUBSCRIBE_TIMEOUT_S)
        if not self._subscribed:
            raise SessionError(f"no answer in {SUBSCRIBE_TIMEOUT_S:g} s: is that an MQTT broker?")

    async def keep_alive(self) -> None:
        """Wait for up to a second. Call it in a loop, until it raises SessionError."""
        await self._wait_for_change(until_next_second())
        self._client.loop_misc()
        self._flush()

    def close(self) -> None:
        if open_socket := self._socket:
            self._client.disconnect()
            self._on_socket_close()
            open_socket.close()

    def publish(self, topic: str, payload: bytes, qos: int) -> bool:
        if self._socket is None or self._unsent >= MAX_UNSENT:
            return False
        outcome = self._client.publish(topic, payload, qos).rc
        if self._client.want_write():
            self._unsent += 1
            self._flush()
        return outcome == MQTTErrorCode.MQTT_ERR_SUCCESS

    def _connect(self) -> None:
        """Runs in a thread, because the DNS look-up, TCP connection and TLS handshake block."""
        broker = self.broker
        try:
            if broker.tls:
                # `ssl` accepts only ASCII, but the comments in a CA bundle may contain Unicode.
                trusted = broker.ca_pem and broker.ca_pem.encode("ascii", "ignore").decode()
                self._client.tls_set_context(ssl.create_default_context(cadata=trusted))
            self._client.connect(broker.host, broker.port, KEEPALIVE_S)
        except ssl.SSLCertVerificationError as error:
            raise SessionError(f"its certificate is not trusted: {error.verify_message}") from None
        except ssl.SSLError as error:
            raise SessionError(f"TLS failed: {error.reason or error}") from None
        except (OSError, ValueError, TypeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise SessionError(f"cannot connect: {cause}") from None

    async def _wait_for_change(self, timeout_s: float) -> None:
        """Wait until subscribed, or for `timeout_s`. Raises as soon as the session fails."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._state_changed.wait()
        self._state_changed.clear()
        if self._error:
            raise self._error

    def _fail(self, error: Exception) -> None:
        self._error = self._error or error
        self._state_changed.set()

    def _on_readable(self) -> None:
        self._client.loop_read()
        received = self._client.take_messages()
        self._flush()
        try:
            for message in received:
                self.on_message(message.topic, message.payload, message.retained)
        except Exception as error:  # `keep_alive` re-raises this. The event loop would only log it.
            self._fail(error)

    def _flush(self) -> None:
        if self._client.want_write():
            self._client.loop_write()
        if self._socket and self._client.want_write():
            self._loop.add_writer(self._socket, self._on_writable, self._socket)
        else:
            self._unsent = 0

    def _on_writable(self, writable: socket.socket) -> None:
        self._loop.remove_writer(writable)
        self._flush()

    def _on_connect(
        self, client: Client, _data: Any, _flags: Any, reason: ReasonCode, *_: Any
    ) -> None:
        if reason.is_failure:
            advice = "check the username and password"
            self._fail(SessionError(f"the broker refused us ({reason}): {advice}"))
        else:
            client.subscribe(list(self.qos_by_topic.items()))

    def _on_subscribe(
        self, _client: Client, _data: Any, _mid: int, reasons: list[ReasonCode], *_: Any
    ) -> None:
        for topic, reason in zip(self.qos_by_topic, reasons, strict=False):
            if reason.is_failure:
                self._fail(SessionError(f"the broker does not let this user read {topic}"))
        self._subscribed = True
        self._state_changed.set()

    def _on_socket_close(self, *_: object) -> None:
        """paho calls this just before it closes the socket."""
        if self._socket:
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            self._socket = None
        if self._subscribed:
            self._fail(SessionError("the connection was lost"))
        else:
            advice = "" if self.broker.tls else ": if it wants TLS, write mqtts://"
            self._fail(SessionError(f"the broker hung up{advice}"))
