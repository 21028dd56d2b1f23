"""configd's guards, with the real robotd and mediad of a simulated duck."""

import os
import signal

import pytest

from ducksim.board.saved_state import PAD_MAC
from protocols.errors import Code, RpcError
from protocols.services import CONFIGD
from robotctl import Robot
from robotctl.api import media, pad, system
from tests.support.gamepad import FORWARD, Gamepad
from tests.support.remote import RemoteDuck
from tests.support.small_disk import SmallDisk
from tests.support.socket_client import CallError
from tests.support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("access")
PAD = system.Device(mac=PAD_MAC)


@pytest.fixture(scope="module")
def duck():
    with RemoteDuck.running(also=("padd",), web={"max_round_trip_ms": 5000}) as duck:
        duck.url = f"ws://127.0.0.1:{duck.port}"
        yield duck


def test_a_remote_caller_cannot_take_the_robot_from_a_gamepad_until_robotd_freezes(duck):
    duck.call("pad.pair", CONFIGD, mac=PAD_MAC)
    with Robot(duck.url, token=duck.token("drive")) as remote, Gamepad(duck.layout()) as gamepad:

        def gamepad_drives():
            gamepad.set(ABS_Y=0)
            gamepad.set(ABS_Y=FORWARD)
            duck.wait(0.2)
            return duck.call("robot.safeToRestart").get("holder")

        wait_for(gamepad_drives, "the gamepad to drive")
        for call in ((pad.FORGET, PAD), (system.REBOOT,)):
            with pytest.raises(RpcError, match=r"\[gamepad\] is driving"):
                remote.call(*call)
        with duck.connect(CONFIGD) as phone:
            phone.call("peer.declare", rank="app", name="phone")
            with pytest.raises(CallError, match="is driving"):
                phone.call("pad.pair")
        assert duck.call("pad.forget", CONFIGD, mac=PAD_MAC) == {"removed": True}
        duck.call("pad.pair", CONFIGD, mac=PAD_MAC)

        robotd = (duck.pid(), duck.pid("socket"))
        try:
            for pid in robotd:
                os.kill(pid, signal.SIGSTOP)
            assert remote.call(pad.FORGET, PAD).removed
        finally:
            for pid in reversed(robotd):
                os.kill(pid, signal.SIGCONT)


def test_the_camera_closes_and_a_session_ends_on_a_read_only_disk(duck):
    folder = duck.layout().state / "config"
    stored = (folder / "config.json").read_bytes()
    with SmallDisk(folder) as disk:
        (folder / "config.json").write_bytes(stored)
        token = duck.token("view")
        with Robot(duck.url, token=token) as viewer:
            disk.make_read_only()
            duck.set_consent(False, token)
            with pytest.raises(RpcError, match="consent"):
                viewer.call(media.GET_FRAME)
            duck.revoke(token)
            duck.wait_until_alone()
        with Robot(duck.url, token=token) as viewer, pytest.raises(RpcError) as refusal:
            viewer.call(system.INFO)
    assert refusal.value.code == Code.PERMISSION_DENIED
