"""While robotd is dead or frozen, a phone can join the robot to wifi and roll back its release."""

import shutil

import psutil
import pytest

from ducksim.ble_radio import advertisement_file, phone_socket
from ducksim.updates.run_sample_daemon import BROKEN_MARK
from protocols import build_info, release
from protocols.services import CONFIGD, UPDATERD
from tests.support.simulation import Simulation
from tests.support.socket_client import CallError, SocketClient, ask
from tests.support.waiting import wait_for

EARLIER = "0.0.1"


def install_an_earlier_release(live):
    earlier = shutil.copytree(live, live.with_name(EARLIER))
    for file in (earlier / release.VERSION_FILE, earlier / release.INSTALLED_MANIFEST):
        file.write_text(file.read_text().replace(build_info.VERSION, EARLIER))


def kill(processes, live):
    (live / BROKEN_MARK).touch()  # robotd then fails to restart until the release changes.
    for process in reversed(processes):
        process.kill()


def freeze(processes, _):
    for process in processes:
        process.suspend()


@pytest.mark.slow
@pytest.mark.parametrize("fault", [kill, pytest.param(freeze, marks=pytest.mark.sweep)])
def test_a_phone_joins_wifi_and_rolls_back_without_robotd(root, fault):
    with Simulation(root, services=("robotd", "configd", "updaterd", "btd")) as sim:
        live = sim.layout().resolve("/opt/robot/daemon/current").resolve()
        install_an_earlier_release(live)
        wait_for(advertisement_file(sim.layout()).exists, "btd to advertise")
        robotd = psutil.Process(sim.pid())
        fault([robotd, *robotd.children(recursive=True)], live)

        for service in (CONFIGD, UPDATERD):
            assert ask(sim.socket(service), "hello", api_version=41)
        with SocketClient(phone_socket(sim.layout()), timeout_s=240) as phone:
            assert phone.call("system.authenticate", pin="000000")["authenticated"]
            with pytest.raises(CallError, match="robotd is unavailable"):
                phone.call("robot.health")
            (status,) = phone.call("update.status")
            assert (status["installed"], bool(status["healthy"])) == (build_info.VERSION, False)

            joined = phone.call("net.connect", ssid="workshop", psk="breadcrumbs")
            assert joined["outcome"] == "connected"
            assert phone.call("net.status")["ssid"] == "workshop"

            outcome = phone.call("update.rollback", component="daemon")
            assert outcome == {"outcome": "applied", "from": build_info.VERSION, "to": EARLIER}
            assert "health_gate" in [event["params"]["phase"] for event in phone.events]
        assert ask(sim.socket(), "hello", api_version=41)["daemon_version"] == EARLIER
