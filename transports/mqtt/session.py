"""One connection to a broker: paho, driven by the event loop in place of its own thread.

With no thread there is no queue between the two. A reader that falls behind slows the socket.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, Self, cast

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from protocols.flock_membership import Broker
from transports.mqtt.paho_workarounds import BufferedClient

KEEPALIVE_S = 5
CONNECT_S = 3.0
ANSWER_S = 10.0
MAX_UNSENT = 4096

_TICK_S = 1.0


class SessionError(Exception):
    """Why the broker cannot be used, in words for the robot's owner."""


class MqttSession:
    def __init__(
        self, broker: Broker, client_id: str, receive: Callable[[str, bytes, bool], None]
    ) -> None:
        self._broker, self._receive = broker, receive
        self._loop = asyncio.get_running_loop()
        self._subscribed = False
        self._changed = asyncio.Event()
        self._failure: Exception | None = None
        self._socket: socket.socket | None = None
        self._fd = -1
        self._arrived: list[MQTTMessage] = []
        self._unsent = 0
        client = self._client = BufferedClient(CallbackAPIVersion.VERSION2, client_id)
        client.connect_timeout = CONNECT_S
        client.max_inflight_messages, client.max_queued_messages = 0, MAX_UNSENT
        client.username, client.password = broker.username, broker.password

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._socket:
            self._client.disconnect()
            self._on_close()
            self._socket.close()

    async def open(self, topics: Mapping[str, int]) -> None:
        """Connect, and subscribe to each topic at its QoS. Raises SessionError."""
        await asyncio.to_thread(self._dial)
        client, self._topics = self._client, list(topics.items())
        self._socket = cast(socket.socket | None, client.socket())
        if self._socket is None:
            raise SessionError("the broker hung up")
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._fd = self._socket.fileno()
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_socket_close = self._on_close
        client.on_message = lambda _client, _data, message: self._arrived.append(message)
        self._loop.add_reader(self._fd, self._read)
        self._flush()
        if not await self._wait(ANSWER_S):
            raise SessionError(f"no answer in {ANSWER_S:g} s: is that an MQTT broker?")

    async def keep_alive(self) -> NoReturn:
        """Raises SessionError once the connection is lost."""
        while True:
            await self._wait(_TICK_S)
            self._client.loop_misc()
            self._flush()

    def publish(self, topic: str, payload: bytes, qos: int) -> bool:
        if self._fd < 0 or self._unsent >= MAX_UNSENT:
            return False
        outcome = self._client.publish(topic, payload, qos).rc
        if self._client.want_write():
            self._unsent += 1
            self._flush()
        return outcome == MQTTErrorCode.MQTT_ERR_SUCCESS

    def _dial(self) -> None:
        """The look-up, the TCP connection and the TLS handshake all block."""
        broker = self._broker
        try:
            if broker.tls:
                # ssl takes ASCII only, and a bundle's comments spell out its issuers' names.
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

    async def _wait(self, timeout_s: float) -> bool:
        """For the subscription or a failure, which it raises. False if neither came."""
        try:
            async with asyncio.timeout(timeout_s):
                await self._changed.wait()
        except TimeoutError:
            return False
        self._changed.clear()
        if self._failure:
            raise self._failure
        return True

    def _fail(self, failure: Exception) -> None:
        self._failure = self._failure or failure
        self._changed.set()

    def _read(self) -> None:
        self._client.loop_read()
        while self._client.has_unread:
            self._client.loop_read()
        self._flush()
        arrived, self._arrived = self._arrived, []
        try:
            for message in arrived:
                self._receive(message.topic, bytes(message.payload), message.retain)
        except Exception as error:  # The loop would only log it.
            self._fail(error)

    def _flush(self) -> None:
        if self._client.want_write():
            self._client.loop_write()
        if self._fd >= 0 and self._client.want_write():
            self._loop.add_writer(self._fd, self._on_writable)
        else:
            self._unsent = 0

    def _on_writable(self) -> None:
        self._loop.remove_writer(self._fd)
        self._flush()

    def _on_connect(
        self, client: Client, _data: Any, _flags: Any, reason: ReasonCode, *_: Any
    ) -> None:
        if reason.is_failure:
            advice = "check the username and password"
            self._fail(SessionError(f"the broker refused us ({reason}): {advice}"))
        else:
            client.subscribe(self._topics)

    def _on_subscribe(
        self, _client: Client, _data: Any, _mid: int, reasons: list[ReasonCode], *_: Any
    ) -> None:
        for (topic, _qos), reason in zip(self._topics, reasons, strict=False):
            if reason.is_failure:
                self._fail(SessionError(f"the broker does not let this user read {topic}"))
        self._subscribed = True
        self._changed.set()

    def _on_close(self, *_: object) -> None:
        if self._fd >= 0:
            self._loop.remove_reader(self._fd)
            self._loop.remove_writer(self._fd)
            self._fd = -1
        if self._subscribed:
            self._fail(SessionError("the connection was lost"))
        else:
            advice = "" if self._broker.tls else ": if it wants TLS, write mqtts://"
            self._fail(SessionError(f"the broker hung up{advice}"))
