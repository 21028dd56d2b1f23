"""Three simulated robots, reached through a real sshd."""

import asyncio
import json
import tarfile

import pytest

from robotctl import AsyncRobot
from robotctl.errors import AddressError
from robotctl.ssh.address import SshAddress
from tests.support.command_line import environment, robotctl
from tests.support.simulation import Simulation
from tests.support.sshd import sshd

NAMES = ("duck-1", "duck-2", "duck-3")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    laptop = tmp_path_factory.mktemp("laptop")
    services = ("robotd", "configd", "updaterd")
    settings = {"updater.toml": {"job_nice": 0}}
    with (
        Simulation.running(ducks=3, services=services, settings=settings) as sim,
        sshd(laptop) as (server, ssh),
    ):
        env = environment(laptop) | {"ROBOT_SSH": ssh, "XDG_CONFIG_HOME": str(laptop)}
        del env["ROBOT_ROOT"]
        sim.ssh = ssh
        sim.laptop = laptop
        sim.url = lambda name: f"{server}{sim.root}/{name}"
        sim.ctl = lambda *words, **options: robotctl(laptop, *words, **{"env": env} | options)
        for name in NAMES:
            sim.ctl("fleet", "add", name, sim.url(name), "--no-check")
        yield sim


def json_rows(done):
    return {row["name"]: row for row in map(json.loads, done.stdout.splitlines())}


@pytest.mark.slow
def test_doctor_bundle_behaviour_and_the_client_work_as_on_the_robot(fleet, monkeypatch):
    def on_second(*words, **options):
        return fleet.ctl("--robot", "duck-2", *words, **options).stdout

    assert "mediad was left out of this simulation" in on_second("doctor")
    assert "duck-2 quacked: it is " in fleet.ctl("fleet", "identify", "duck-2").stdout
    on_second("bundle", fleet.laptop / "bundle.tar.gz")
    with tarfile.open(fleet.laptop / "bundle.tar.gz") as bundle:
        assert any(name.endswith("logs/robotd.log") for name in bundle.getnames())
    (fleet.laptop / "hello.py").write_text("print('hello')" + "#" * 600_000)
    on_second("behaviour", "add", fleet.laptop / "hello.py")
    assert list(fleet.layout(2).state.glob("config/behaviours/hello/*/hello.py"))

    async def turn():
        async with AsyncRobot(fleet.url("duck-2")) as duck:
            return await duck.turn(degrees=20)

    monkeypatch.setenv("ROBOT_SSH", fleet.ssh)
    assert asyncio.run(turn()).cause == "reached"


@pytest.mark.sweep
def test_a_bad_release_reaches_one_robot_is_rolled_back_and_never_touches_the_others(fleet):
    rows = json_rows(fleet.ctl("fleet", "update", "--staging", "--json", status=1))
    assert [rows[name]["state"] for name in NAMES] == ["rolled_back", "not_started", "not_started"]
    assert {row["version"] for row in rows.values()} == {"0.1.0"}
    for duck in (2, 3):
        assert "update.apply" not in fleet.log("updaterd", duck)
    status = fleet.ctl("fleet", "status", "--timeout=60").stdout
    assert status.count("battery") == status.count("version 0.1.0") == 3


@pytest.mark.sweep
def test_a_good_release_is_soaked_on_one_robot_and_then_reaches_the_rest(fleet):
    done = fleet.ctl("fleet", "update", "--soak=8", "--json")
    assert {(row["state"], row["version"]) for row in json_rows(done).values()} == {
        ("updated", "0.1.1")
    }
    assert done.stderr.count("soaking") == 1
    assert done.stderr.index("soaking") < done.stderr.index("duck-2")


@pytest.mark.slow
def test_a_key_or_a_host_that_is_refused_is_explained(fleet):
    (fleet.laptop / "no_key").write_text(
        f"IdentityFile none\nIdentityAgent none\nUserKnownHostsFile {fleet.laptop}/known\n"
    )
    for config, advice in (("no_key", "ssh-copy-id"), ("ssh_config -oHostKeyAlias=x", "host key")):
        env = environment(fleet.laptop) | {"ROBOT_SSH": f"ssh -F {fleet.laptop}/{config}"}
        done = fleet.ctl("--address", fleet.url("duck-1"), "health", env=env, status=6)
        assert advice in done.stdout


@pytest.mark.parametrize(
    "text",
    ["ssh://-oProxyCommand=x", "ssh://-x@duck", "ssh://a:secret@duck", "ssh://a@du;ck", "ssh://"],
)
def test_an_address_that_ssh_could_misread_is_refused_without_being_quoted(text):
    with pytest.raises(AddressError) as refused:
        SshAddress.parse(text)
    assert "secret" not in str(refused.value)
