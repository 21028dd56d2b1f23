"""robotd on each board, in virtual time, with the right or the wrong one declared."""

import itertools

import pytest

from actors.robot.sound_player import SoundPlayer
from ducklib.board_probe import sound_device
from ducklib.files import replace_file
from ducksim.board import kernel_files
from protocols.boards import BOARDS
from protocols.robot import Sound, SoundTag
from protocols.robot_settings import AudioSettings, SoundSettings
from protocols.services import Layout
from tests.support.virtual_robot import VirtualRobot
from tests.support.waiting import wait_for


def robot_on(root, fitted, declared):
    kernel_files.write(Layout(root), BOARDS[fitted])
    return VirtualRobot(root, board={"version": declared})


@pytest.mark.parametrize(("fitted", "declared"), list(itertools.permutations(BOARDS, 2)))
def test_with_the_wrong_board_declared_it_refuses_to_move_and_says_why(root, fitted, declared):
    robot = robot_on(root, fitted, declared)
    robot.run(0.7)
    for refusal in (robot.call("robot.enable", on=True), robot.call("robot.init")):
        assert not refusal["accepted"]
        assert (
            f"a {fitted} by its device tree, but the settings say {declared}" in refusal["reason"]
        )
        assert f"board.version={fitted}" in refusal["reason"]
    robot.run(0.2)
    assert not any(robot.robot.bus.torques)
    assert robot.health["degraded"]


@pytest.mark.parametrize("board", ["zero3", "face-board-v1"])
def test_on_the_right_board_a_robot_that_lies_on_the_floor_is_enabled_and_gets_up(root, board):
    robot = robot_on(root, board, board)
    robot.body.release()
    robot.body.shove(0.6, 0)
    robot.run(2)
    assert not robot.body.upright
    assert robot.call("robot.enable", on=True)["accepted"]
    robot.until(lambda: robot.standing and robot.state["policy"] == "walk")


@pytest.mark.parametrize(
    ("board", "configured", "played", "recorded"),
    [
        ("zero3", "plughw:aic3104", "plughw:aic3104", "plughw:aic3104,0"),
        ("zero3", "hw:CARD=aic3104,DEV=1", "hw:CARD=aic3104,DEV=1", "hw:CARD=aic3104,DEV=1"),
        ("zero3", "plughw:0", "plughw:0", "plughw:0,0"),
        ("zero3", "plughw:aic", "default", "default"),
        ("beta", "plughw:aic3104", "default", "default"),
        ("beta", "dmix", "dmix", "dmix"),
    ],
)
def test_a_sound_card_that_is_not_there_gives_way_to_the_default(
    root, board, configured, played, recorded
):
    kernel_files.write(Layout(root), BOARDS[board])
    assert sound_device(Layout(root), configured) == played
    assert sound_device(Layout(root), configured, capture=True) == recorded


def test_aplay_gets_the_owners_device_but_the_chime_plays_on_the_boards(root, monkeypatch):
    replace_file(root / "aplay", f'#!/bin/sh\necho "$2" >> {root}/devices\n'.encode())
    (root / "aplay").chmod(0o755)
    monkeypatch.setenv("PATH", str(root))
    player = SoundPlayer(SoundSettings(), AudioSettings(device="null"))
    player.play(Sound(tag=SoundTag.COO), 0)
    wait_for(lambda: not player.poll(0))
    player.chime(0)
    wait_for(lambda: not player.poll(0))
    assert (root / "devices").read_text().split() == ["--device=null", "--device=plughw:aic3104"]
    with pytest.raises(ValueError, match="device"):
        AudioSettings(device="file:FILE=/tmp/sound")
