"""`python -m ducksim.mqtt_broker PORT` runs an MQTT broker on loopback, for simulated robots."""

import asyncio
import sys

from amqtt.broker import Broker

from actors.runtime import log_setup
from actors.runtime.sd_notify import Notifier


async def serve(port: int) -> None:
    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    listeners = {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}}
    await Broker({"listeners": listeners, "plugins": plugins, "session_expiry_interval": 1}).start()
    Notifier().send("READY=1")
    await asyncio.Event().wait()


if __name__ == "__main__":
    log_setup.configure()
    log_setup.name_process("broker")
    asyncio.run(serve(int(sys.argv[1])))
