"""`python -m ducksim.mqtt_broker PORT`: the MQTT broker of a simulated flock, on loopback."""

import asyncio
import sys
from importlib.util import find_spec

from actors.runtime import log_setup
from actors.runtime.sd_notify import Notifier
from ducksim.tcp_ports import LOOPBACK


def installed() -> bool:
    return find_spec("amqtt") is not None


async def serve(port: int) -> None:
    from amqtt.broker import Broker

    anyone = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    listeners = {"default": {"type": "tcp", "bind": f"{LOOPBACK}:{port}"}}
    await Broker({"listeners": listeners, "plugins": anyone, "session_expiry_interval": 1}).start()
    Notifier().send("READY=1")
    await asyncio.Event().wait()


if __name__ == "__main__":
    log_setup.configure()
    log_setup.name_process("broker")
    asyncio.run(serve(int(sys.argv[1])))
