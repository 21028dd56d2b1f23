"""Walk a small square."""

import robotctl

with robotctl.Robot(name="square") as duck:
    for side in range(1, 5):
        duck.walk_to(0.1, 0)
        duck.turn(degrees=90)
        print(f"side {side} done")
    duck.sound("greet")
