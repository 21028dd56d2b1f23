"""The fleet file, and the `robotctl fleet` commands."""

import json
import re
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from protocols.errors import UnreachableError
from protocols.file_parsing import DocumentError
from robotctl import fleet
from robotctl.errors import AddressError
from robotctl.fleet.fan_out import ask_all
from robotctl.fleet.registry import Registry
from robotctl.remote_address import RemoteAddress
from tests.robotctl.fake_websocket_server import (
    accept_everything,
    fake_server,
    unresponsive_address,
)
from tests.support.command_line import robotctl, start

SECRET = "5ec2e7"
DUCK = RemoteAddress("ws://duck:8080/agent", SECRET)
BY_HAND = f"""\
# Ours.
[robots.kitchen]  # By the fridge.
address = "duck"  # Reserved in the router.
token = '{SECRET}'
"""


@pytest.fixture
def registry(root, monkeypatch):
    monkeypatch.setenv("ROBOT_FLEET", str(root / "fleet.toml"))
    return Registry()


def test_a_robot_is_added_listed_and_removed_and_its_token_never_shown(root, registry):
    with unresponsive_address(listening=False) as url:
        added = robotctl(root, "fleet", "add", "küche", f"{url}/?token={SECRET}")
    assert "warning" in added.stderr
    assert stat.S_IMODE(registry.path.stat().st_mode) == 0o600
    assert "format_version = 1" in registry.path.read_text()
    assert fleet.find("küche") == RemoteAddress(f"{url}/agent", SECRET)
    registry.path.chmod(0o644)
    listed = robotctl(root, "fleet", "list")
    assert (url in listed.stdout, "chmod 600" in listed.stderr) == (True, True)
    assert SECRET not in added.stdout + added.stderr + listed.stdout
    robotctl(root, "fleet", "remove", "küche")
    assert (fleet.names(), registry.is_exposed()) == ([], False)


@pytest.mark.parametrize(
    "text",
    [
        BY_HAND,
        "\ufeff" + BY_HAND.replace("\n", "\r\n").rstrip(),
        f'# Ours.\n[robots]\nkitchen = {{address = "duck", token = "{SECRET}"}}',
        f'# Ours.\nrobots = {{kitchen = {{address = "duck?token={SECRET}"}}}}',
    ],
)
def test_a_file_written_by_hand_keeps_its_comments_through_every_change(registry, text):
    registry.path.write_bytes(text.encode())
    assert fleet.find("kitchen") == DUCK
    registry.add("hall.2", DUCK)
    registry.add("porch", DUCK)
    registry.add("kitchen", RemoteAddress("ws://moved:1/agent"), replace=True)
    registry.remove("porch")
    assert fleet.names() == ["kitchen", "hall.2"]
    assert fleet.find("kitchen") == RemoteAddress("ws://moved:1/agent")
    assert registry.path.read_text().count("#") == text.count("#")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BY_HAND.replace("token", "tokn"), "nearest valid one is 'robots.token'"),
        (BY_HAND.replace("'", ""), "line 4"),
        ('robots.a.address = "duck"\nrobots.a.token = "t"', "cannot edit this layout"),
        (BY_HAND * 2, "twice"),
        ("format_version = 2\n" + BY_HAND, "format_version"),
    ],
)
def test_a_file_that_cannot_be_changed_is_explained_and_left_alone(registry, text, cause):
    registry.path.write_text(text)
    with pytest.raises(DocumentError, match=cause) as refusal:
        registry.add("hall", DUCK)
    assert SECRET not in str(refusal.value)
    assert registry.path.read_text() == text


def test_a_linked_file_stays_linked(root, registry):
    registry.path.symlink_to(root / "dotfiles.toml")
    Registry().add("hall", DUCK)
    assert "hall" in (root / "dotfiles.toml").read_text()


def test_a_name_is_never_guessed_or_taken_twice(registry):
    registry.add("kitchen", DUCK)
    for name in ("kit", "Kitchen", ""):
        with pytest.raises(AddressError, match="has that name"):
            fleet.find(name)
    for name, cause in {"Kitchen": "already", "a b": "letters", "-x": "letters"}.items():
        with pytest.raises(AddressError, match=cause):
            registry.add(name, DUCK)
    registry.path.write_text(BY_HAND + BY_HAND.replace("kitchen", "Kitchen"))
    with pytest.raises(AddressError, match="differ only in case"):
        fleet.find("kitchen")


def test_concurrent_writers_lose_nothing(registry):
    names = [f"duck-{number}" for number in range(16)]
    with ThreadPoolExecutor(8) as writers:  # Each thread opens the lock file, as a process would.
        list(writers.map(lambda name: Registry().add(name, DUCK), names))
    assert sorted(fleet.names()) == sorted(names)


def test_a_wrong_or_ambiguous_choice_moves_nothing(root, registry):
    connections = []
    with fake_server(
        lambda websocket: connections.append(websocket) or accept_everything(websocket)
    ) as url:
        for name in ("left", "right"):
            registry.add(name, RemoteAddress.parse(url))
        for choice in (
            ["--robot", ""],
            ["--robot=left", "--robot=right"],
            ["--robot=left", "--duck=1"],
        ):
            robotctl(root, *choice, "robot", "move", status=2)
        assert not connections
        robotctl(root, "robot", "stop", "--robot", "left")
        assert len(connections) == 1


@pytest.mark.slow
def test_fleet_stop_reaches_a_robot_although_others_hang_are_dead_or_are_mistyped(root, registry):
    with (
        unresponsive_address(listening=False) as dead,
        fake_server() as well,
        fake_server(lambda websocket: websocket.wait_closed()) as hanging,
    ):
        robots = {"hanging": hanging, "dead": dead, "mistyped": "ws:/duck", "well": well}
        registry.path.write_text("".join(f"robots.{n}.address='{a}'\n" for n, a in robots.items()))
        with start(root, "fleet", "stop", "--json", "--timeout=4") as stopping:
            answers = [json.loads(line) for line in stopping.stdout]
    assert stopping.returncode == 3
    assert [answer["name"] for answer in answers if answer["ok"]] == ["well"]
    assert [answer["name"] for answer in answers[3:]] == ["hanging"]


MISTAKES = {
    "unknown key": ('[robots.hall]\naddress = "{url}"\ntokn = "{secret}"', True),
    "no address": ('[robots.hall]\nadress = "{url}"\ntoken = "{secret}"', False),
    "no quotes": ('[robots.hall]\naddress = {url}\ntoken = "{secret}"', False),
    "open quote": ('[robots.hall]\naddress = "{url}"\ntoken = "{secret}', True),
    "no closing bracket": ('[robots.hall\naddress = "{url}"\ntoken = "{secret}"', True),
    "no opening bracket": ('robots.hall]\naddress = "{url}"\ntoken = "{secret}"', True),
    "wrong table": ('[robot.hall]\naddress = "{url}"\ntoken = "{secret}"', True),
    "twice": ('[robots.hall]\n[robots.hall]\naddress = "{url}"', True),
    "inline": ("[robots]\nhall = {{address = {url}}}", False),
    "not UTF-8": ('[robots.hall]\naddress = "{url}"\nt\udcf6ken = "{secret}"', True),
}


@pytest.mark.parametrize(("mistake", "reachable"), MISTAKES.values(), ids=MISTAKES)
def test_fleet_stop_stops_every_robot_that_it_can_and_names_a_mistyped_entry(
    root, registry, mistake, reachable
):
    stopped = {}

    async def record(websocket):
        text = await websocket.recv()
        assert json.loads(text)["method"] == "robot.stop"
        path = websocket.request.path.removesuffix("?orders_only=1")
        stopped[path] = websocket.request.headers.get("Authorization")
        await websocket.send(json.dumps({"id": 1, "result": {"accepted": True}}))

    with fake_server(record) as url:
        entries = [
            f'[robots.first]\naddress = "{url}/first"',
            mistake.format(url=f"{url}/hall", secret=SECRET),
            f'[robots.last]\naddress = "{url}/last"\ntoken = "own"',
        ]
        registry.path.write_bytes("\n".join(entries).encode(errors="surrogateescape"))
        done = robotctl(root, "fleet", "stop", "--timeout=60", status=1)
    assert (stopped["/first"], stopped["/last"]) == (None, "Bearer own")
    assert ("/hall" in stopped) == reachable
    assert set(re.findall(r"correct the entry of (\w+)", done.stderr)) == {"hall"}
    assert SECRET not in done.stdout + done.stderr
    assert fleet.find("last").token == "own"
    with pytest.raises(DocumentError):
        fleet.find("hall")


def test_a_call_that_never_returns_times_out():
    released = threading.Event()
    ((name, answer),) = ask_all(["stuck"], lambda _: released.wait(), 0.01)
    released.set()
    assert (name, type(answer)) == ("stuck", UnreachableError)
