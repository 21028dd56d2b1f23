import asyncio

import pytest

from protocols.media_messages import NoStill
from tests.support.remote import in_a_loop
from transports.remote.auth import HttpError
from transports.remote.camera_client import CameraClient


@in_a_loop
async def test_four_pictures_are_taken_at_once_and_a_failed_one_frees_its_place():
    orders = []
    studio = CameraClient("web", orders.append)
    for _ in range(2):
        orders.clear()
        taking = [asyncio.create_task(studio.take_png()) for _ in range(5)]
        with pytest.raises(HttpError, match="4 are being taken"):
            await taking.pop()
        for order, task in zip(orders, taking, strict=True):
            studio.deliver(NoStill(order.ticket, "unplugged"))
            with pytest.raises(HttpError, match="no picture: unplugged"):
                await task
