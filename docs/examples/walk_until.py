"""Walk in one task and watch in another. Cancelling the walk stops the robot."""

import asyncio
import math

import robotctl


async def main() -> None:
    async with robotctl.AsyncRobot() as duck, asyncio.TaskGroup() as tasks:
        start = (await duck.state()).odom.position
        speeds = await duck.default_speeds()  # Some gaits ignore a slow command.
        walk = tasks.create_task(duck.move(vx=speeds.vx, seconds=60))
        await duck.wait_until(lambda state: math.dist(state.odom.position, start) >= 0.2, 60)
        walk.cancel()
    print("walked 0.2 m")


asyncio.run(main())
