"""quackd's two cameras and the WebRTC example, in an isolated network namespace."""

import subprocess
import sys

import pytest
from PIL import Image

from tests.support.daemon import PROJECT
from tests.support.netns import NetworkNamespace
from tests.support.remote import RemoteDuck
from tests.support.third_party import install_quackd
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cameras"), pytest.mark.timeout(900)]

# Runs the released quackd, without its public STUN server or its search for model servers.
QUACKD = """
import aiortc, quackd.cli, quackd.doctor
aiortc.RTCIceGatherer.getDefaultIceServers = classmethod(lambda cls: [])
quackd.doctor._probe_models = lambda *_, **__: ("down", "not asked")
quackd.cli.main()
"""


@pytest.fixture(scope="module")
def inside():
    with NetworkNamespace.made() as network:
        yield network.inside


def simulate(inside, **web):
    return RemoteDuck.running(web=web, program=(*inside, sys.executable, "-m", "robotctl", "sim"))


@pytest.fixture(scope="module")
def duck(inside):
    with simulate(inside) as duck:
        duck.link_token = duck.output.split("?token=")[1].split()[0]
        duck.warm_camera()
        yield duck


def run(*command, home):
    env = {"HOME": home, "COLUMNS": "200", "PYTHONUTF8": "1", "PATH": "/usr/bin:/bin"}
    done = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_doctor_sees(inside, duck, camera, home):
    python = install_quackd().with_name("python")
    robot = ("--robot", "microduck:jsonrpc", "--address", f"unix://{duck.socket()}")
    report = run(*inside, python, "-c", QUACKD, "doctor", *robot, "--camera-url", camera, home=home)
    assert any("camera" in row and "640" in row and "360" in row for row in report.splitlines())


def test_quackd_gets_a_frame_with_a_token(inside, duck, tmp_path):
    camera = f"http://127.0.0.1:{duck.port}/frame?token={duck.link_token}"
    assert_doctor_sees(inside, duck, camera, tmp_path)


@pytest.mark.sweep
def test_the_webrtc_example_sees_and_walks(inside, duck, tmp_path):
    example = PROJECT / "docs/examples/webrtc_agent.py"
    start, url = duck.truth(), f"ws://127.0.0.1:{duck.signalling_port}"

    def has_walked():
        """The example walks for a fixed wall-clock time, which may be too short on a busy host."""
        run(*inside, sys.executable, example, url, duck.link_token, home=tmp_path)
        return duck.distance_from(start) > 0.05

    wait_for(has_walked, "the duck to walk")
    assert Image.open(tmp_path / "frame.png").size == (640, 360)


@pytest.mark.sweep
def test_quackd_gets_webrtc_video_with_anonymous_viewing_on(inside, tmp_path):
    with simulate(inside, anonymous_viewing=True) as duck:
        assert_doctor_sees(inside, duck, f"webrtc://127.0.0.1:{duck.signalling_port}", tmp_path)
