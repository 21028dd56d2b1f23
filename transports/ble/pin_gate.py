"""Refuses a phone's calls, except `hello`, until it gives the PIN with `system.authenticate`."""

import hmac
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from protocols import rpc, system
from protocols.ble import AUTHENTICATE, Authentication
from protocols.errors import Code, RpcError
from protocols.method import AnyMethod
from protocols.session import HELLO
from transports.ble.pin_lockout import PinLockout
from transports.rpc.session import PeerCall, Router


@dataclass
class PinGate:
    """Passes a phone's calls on to `gateway`, except that it serves `system.authenticate` itself.

    While a PIN is being checked, the phone's later calls wait in the session's input queue.
    """

    gateway: Router
    lockout: PinLockout
    fetch_pin: Callable[[Callable[[system.PairingPin | RpcError], None]], None]
    """Asks configd for the robot's PIN, and passes the reply to the callback that it is given."""
    on_attempt: Callable[[bool], None]
    """Called with whether the PIN was correct, after `lockout` has counted the attempt."""
    clock: Callable[[], float]
    authenticated: bool = False

    def ignores(self, request: rpc.Request) -> bool:
        """Notifications that are sent before the PIN are dropped without an error."""
        return request.id is None and not self.authenticated and request.method != HELLO.name

    def find(self, name: str) -> AnyMethod:
        if not self.authenticated and name not in (HELLO.name, AUTHENTICATE.name):
            raise RpcError(Code.PERMISSION_DENIED, "give the PIN first, with system.authenticate")
        return self.gateway.find(name)

    def serve(self, call: PeerCall) -> None:
        if call.method is not AUTHENTICATE:
            self.gateway.serve(call)
            return
        offered = AUTHENTICATE.decode_params(call.params).pin
        self.lockout.check(self.clock())
        call.session.input.pause()
        self.fetch_pin(partial(self._check_pin, call, offered))

    def close(self) -> None:
        self.gateway.close()

    def _check_pin(self, call: PeerCall, offered: str, reply: system.PairingPin | RpcError) -> None:
        if call.session.closed:
            return
        if isinstance(reply, RpcError):
            message = f"configd could not give the PIN: {reply.message}"
            call.session.reply(call.id, RpcError(Code.INTERNAL, message))
        else:
            self.authenticated = hmac.compare_digest(offered.encode(), reply.pin.encode())
            remaining = self.lockout.record_attempt(self.authenticated, self.clock())
            result = Authentication(authenticated=self.authenticated, attempts_remaining=remaining)
            call.session.reply(call.id, AUTHENTICATE.encode_result(result))
            self.on_attempt(self.authenticated)
            if remaining == 0:
                call.session.close("too many wrong PINs")
        call.session.input.resume()
