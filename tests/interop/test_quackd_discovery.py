"""quackd, as released, and robotctl find each other from two machines."""

import json
import subprocess

import pytest

from robotctl.lan import microduck
from tests.support.command_line import ROBOTCTL
from tests.support.daemon import PROJECT, Daemon
from tests.support.lan_hosts import Lan
from tests.support.socket_client import ask
from tests.support.third_party import install_quackd
from tests.support.waiting import wait_for

DESCRIBE = """
from quackd.adapters.factory import RobotSpec, describe
print(describe(RobotSpec("microduck", "sim2d", "bo")).model_dump_json())
"""
DIGEST = """
import sys
from quackd.adapters.manifest import RobotManifest
print(RobotManifest.model_validate_json(sys.stdin.read()).digest())
"""


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_each_side_discovers_the_other_and_the_digests_match(root, tmp_path):
    quackd = install_quackd()
    python = quackd.with_name("python")
    home = {"HOME": tmp_path, "PATH": "/usr/bin:/bin"}

    def run(host, *words, **options):
        command = host.command(*words)
        return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)

    def quackd_sees_ada():
        lines = run(theirs, quackd, "discover", "--json", "--timeout=2", env=home).stdout
        robots = [json.loads(line) for line in lines.splitlines()]
        return next((robot for robot in robots if robot["manifest_id"] == "ada"), None)

    def we_see_bo():
        flags = ("--json", "--timeout=2", f"--manifest={manifest}")
        done = run(ours, *ROBOTCTL, "discover", *flags, cwd=PROJECT)
        return done.returncode == 0 and json.loads(done.stdout)[1]

    with Lan() as lan:
        ours, theirs = lan.host(), lan.host()
        # Without a default route, quackd announces 127.0.0.1.
        theirs.ip("route add default dev eth0")
        manifest = tmp_path / "bo.json"
        manifest.write_text(run(theirs, python, "-c", DESCRIBE, env=home).stdout)
        announce = theirs.command(quackd, "announce", "--robot=microduck:sim2d", "--name=bo")
        with (
            Daemon("flockd", root, prefix=ours.command()),
            subprocess.Popen(announce, env=home) as bo,
        ):
            try:
                flockd = root / "run/flockd.sock"
                ask(flockd, "flock.join", flock="f", name="ada", broker={"url": "mqtt://127.0.0.1"})
                ada_seen, bo_seen = wait_for(quackd_sees_ada), wait_for(we_see_bo)
                fetched = json.dumps(ask(flockd, "flock.manifest")["manifest"])
            finally:
                bo.kill()
        their_digest = run(theirs, python, "-c", DIGEST, input=fetched, env=home).stdout.strip()

    assert ada_seen["digest"] == their_digest == microduck("ada").digest()
    assert ada_seen["addresses"] == [ours.address]
    assert (bo_seen["manifest_id"], bo_seen["addresses"]) == ("bo", [theirs.address])
