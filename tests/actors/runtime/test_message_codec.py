"""A message arrives as it was sent, whichever way its class packs it."""

import pytest
from thespian.actors import ActorExitRequest

from actors.runtime.message_codec import decode, encode
from actors.runtime.rpc_messages import Call, Caller
from protocols.actor_messages import Reply
from protocols.base_models import NO_PARAMS
from protocols.session import Peer
from protocols.state import Subscribe

CALLER = Caller(7, Peer.of_behaviour("greet"), uid=1000, pid=42)


@pytest.mark.parametrize(
    "message",
    [
        Call("robot.stop", NO_PARAMS, CALLER, 1.5),
        Call("robot.subscribe", Subscribe(hz=5), CALLER, 1.5, "app", 68).addressed(3, "socket"),
        Reply(3, (b"{}", b"")),
    ],
)
def test_a_message_is_unchanged(message):
    assert decode(encode("sender", message)) == ("sender", message)


def test_thespians_own_messages_pass_too():
    _, message = decode(encode("sender", ActorExitRequest(recursive=False)))
    assert not message.isRecursive
