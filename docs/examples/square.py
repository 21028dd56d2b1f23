"""Walk a small square, turning by odometry rather than by the clock."""

import math

import robotctl

with robotctl.Robot(name="square") as duck:
    for side in range(1, 5):
        duck.move(vx=0.1, seconds=1)
        corner = duck.state().odom.yaw + math.pi / 2
        while (remaining := math.remainder(corner - duck.state().odom.yaw, math.tau)) > 0.1:
            duck.move(vyaw=0.6, seconds=max(0.3, remaining / 0.6))
        print(f"side {side} done")
    duck.sound("greet")
