"""mediad's socket actor in virtual time, while its other workers start slowly or restart."""

from dataclasses import replace

import pytest

from actors.runtime.actor import Actor
from actors.runtime.dispatch import handles
from actors.runtime.launch_context import Launch
from actors.sensors.camera.camera_on_demand import MAX_STILLS_WAITING
from ducksim.virtual.client import VirtualClient
from ducksim.virtual.workers import VirtualSocket
from protocols import consent
from protocols.errors import Code, RpcError
from protocols.media_settings import MediaSettings
from protocols.media_worker_messages import IDLE_S, BehavioursWatching, MediaDemand, WebStatus
from protocols.robot import Refusal
from protocols.services import MEDIAD, SOCKET_ROLE, Layout, Worker
from protocols.session import Peer
from tests.support.virtual_system import VirtualSystem


class Web(Actor):
    """A web worker with consent, which keeps what it would show on the privacy indicator."""

    def on_start(self):
        self.shown = [False]

    def on_worker_up(self, role):
        if role == SOCKET_ROLE:
            self.tell(SOCKET_ROLE, WebStatus(self.role, consent=True))

    @handles(BehavioursWatching)
    def _on_behaviours_watching(self, message):
        self.shown.append(message.watching)


class Socket(VirtualSocket):
    """Keeps the callback of each subscription, so that a test can send configd's events."""

    def on_start(self):
        self.streams = {}
        super().on_start()

    def subscribe(self, method, params, on_event, peer=None):
        self.streams[method] = on_event

    def unsubscribe(self, method):
        self.streams.pop(method, None)


class SlowSystem(VirtualSystem):
    """A camera worker does not start until `thaw`, and nor does a web worker's successor."""

    def __init__(self, launch):
        self._slow = ("CameraActor",)
        super().__init__(launch)
        self._slow = ("CameraActor", "Web")
        self.pids = {}

    def create(self, actor_class):
        address = super().create(actor_class)
        if (name := actor_class.rpartition(".")[2]) in self._slow:
            self.pids[name] = int(address.addressDetails)
            self.freeze(self.pids[name])
        return address


@pytest.fixture
def mediad(root):
    _, camera, _ = MEDIAD.workers
    socket = Worker(SOCKET_ROLE, f"{__name__}.Socket")
    service = replace(MEDIAD, workers=(socket, camera, Worker("web", f"{__name__}.Web")))
    return SlowSystem(Launch(service, Layout(root), MediaSettings()))


def behaviour_asks_for_a_picture(mediad):
    client = VirtualClient(mediad.actor(SOCKET_ROLE), Peer.of_behaviour("greeter"))
    client.send("media.get_frame", {}, lambda _: None)


def test_a_camera_worker_that_is_no_longer_needed_when_it_is_ready_still_ends(mediad):
    mediad.tell(SOCKET_ROLE, MediaDemand("web", video=True))
    mediad.tell(SOCKET_ROLE, MediaDemand("web"))
    mediad.advance(IDLE_S + 1)
    mediad.thaw()
    mediad.advance(0)
    assert mediad.actor("camera")
    mediad.advance(IDLE_S + 1)
    assert mediad.actor("camera") is None


def test_a_picture_past_the_limit_is_refused_at_once_while_the_camera_starts(mediad):
    replies = []
    for _ in range(MAX_STILLS_WAITING + 1):
        client = VirtualClient(mediad.actor(SOCKET_ROLE), Peer.of_behaviour("greeter"))
        client.send("media.get_frame", {}, replies.append)
    mediad.advance(0.1)
    assert [reply.message for reply in replies] == ["no frame: 64 pictures are already being taken"]


def test_a_behaviours_picture_during_a_slow_web_restart_is_shown_afterwards(mediad):
    mediad.tell(SOCKET_ROLE, WebStatus("web", consent=True, restarting=True))
    mediad.actor("web").restart()
    mediad.advance(0)
    behaviour_asks_for_a_picture(mediad)
    mediad.advance(4.2)
    mediad.kill(mediad.pids["CameraActor"])  # It has no device here.
    mediad.thaw()
    mediad.advance(1)
    assert mediad.actor("web").shown[-2:] == [True, False]


@pytest.mark.parametrize(
    "event", [consent.Grants(consent=False), RpcError(Code.INTERNAL, "configd is down")]
)
def test_a_behaviour_loses_the_camera_with_the_consent_during_a_web_restart(mediad, event):
    mediad.tell(SOCKET_ROLE, WebStatus("web", consent=True, restarting=True))
    mediad.actor("web").restart()
    mediad.advance(0)
    socket = mediad.actor(SOCKET_ROLE)
    if on_event := socket.streams.get(consent.SUBSCRIBE):
        on_event(event)
    replies = []
    client = VirtualClient(socket, Peer.of_behaviour("greeter"))
    client.send("media.get_frame", {}, replies.append)
    mediad.advance(0)
    assert [reply.cause for reply in replies] == [Refusal.NO_CONSENT]
    mediad.thaw()
    mediad.advance(0)
    assert not socket.streams


def test_the_indicator_goes_off_if_the_socket_actor_dies_while_a_behaviour_watches(mediad):
    behaviour_asks_for_a_picture(mediad)
    mediad.advance(1)
    assert mediad.actor("web").shown[-1]
    mediad.kill(mediad.actor(SOCKET_ROLE).pid)
    mediad.advance(1)
    assert not mediad.actor("web").shown[-1]
