"""Steps that the trials of both sets of policies share. `duck` is a VirtualRobot."""

import math

from actors.body.rotations import UP, about, add, rotate


def do(duck, skill):
    """Run a skill to its end, and return whether the duck kept its feet throughout."""
    assert duck.call("robot.do", skill=skill)["accepted"]
    duck.until(lambda: not duck.body.upright or not duck.controller.motion.in_motion)
    return duck.body.upright


def walks(duck):
    return duck.drive(2, vx=0.3) > 0.15 and duck.standing


def kick_ball(duck, foot, ahead, aside):
    """Put the ball before that foot and kick. Returns how far it went, or 0 if the duck fell."""
    offset = ahead, {"left": 1, "right": -1}[foot] * aside, 0
    # Relative to the feet, as looking down leans the trunk back and the ball would touch a toe.
    left, right = (duck.physics.data.body(f"duck-1/{leg}_ankle").xpos for leg in ("left", "right"))
    x, y, _ = add((left + right) / 2, rotate(about(UP, duck.body.yaw), offset))
    duck.physics.ball.place(x, y)
    stayed_up = do(duck, f"kick_{foot}")
    duck.run(2)
    return math.dist((x, y), duck.physics.ball.position[:2]) if stayed_up and duck.standing else 0
