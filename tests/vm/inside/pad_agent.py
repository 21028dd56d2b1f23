"""Agrees to pair, on the gamepad's side. It runs on the release's Python, which has dbus-fast."""

import asyncio

from dbus_fast import BusType, Message
from dbus_fast.aio import MessageBus

MANAGER = ("org.bluez", "/org/bluez", "org.bluez.AgentManager1")


def agree(call):
    return Message.new_method_return(call) if call.interface == "org.bluez.Agent1" else None


async def main():
    bus = await MessageBus(bus_type=BusType.SYSTEM).connect()
    bus.add_message_handler(agree)
    await bus.call(
        Message(*MANAGER, "RegisterAgent", signature="os", body=["/pad", "NoInputNoOutput"])
    )
    await bus.call(Message(*MANAGER, "RequestDefaultAgent", signature="o", body=["/pad"]))
    print("agent is ready", flush=True)
    await bus.wait_for_disconnect()


asyncio.run(main())
