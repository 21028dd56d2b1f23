"""A dbus-daemon of a test's own, to stand where the system bus would be."""

import asyncio
import subprocess
import threading

from dbus_fast.aio import MessageBus

from tests.support.waiting import require_program

_CONFIG = """<busconfig>
  <listen>unix:path={socket}</listen>
  <auth>EXTERNAL</auth>
  <policy context="default">
    <allow user="*"/><allow own="*"/>
    <allow send_destination="*"/><allow receive_sender="*"/>
  </policy>
</busconfig>
"""


class PrivateBus:
    """Give `env` to a daemon. Stand-ins live on a loop in a thread, reached through `run`."""

    def __init__(self, folder):
        self._socket = folder / "bus.sock"
        self._config = folder / "bus.conf"
        self._config.write_text(_CONFIG.format(socket=self._socket))
        self._program = require_program("dbus-daemon")
        self._daemon = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._connections = []
        self.address = f"unix:path={self._socket}"
        self.env = {"DBUS_SYSTEM_BUS_ADDRESS": self.address}

    def __enter__(self):
        self.start()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.run(self._wind_up())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self.stop()

    def start(self):
        self._socket.unlink(missing_ok=True)
        self._daemon = subprocess.Popen(
            [self._program, f"--config-file={self._config}", "--nofork", "--print-address"],
            stdout=subprocess.PIPE,
        )
        assert self._daemon.stdout.readline(), "dbus-daemon did not start"

    def stop(self):
        """End the bus itself. `start` brings it back, empty, at the same address."""
        self._daemon.kill()
        self._daemon.wait()
        self._daemon.stdout.close()

    def run(self, coroutine, timeout_s=60):
        """Run a coroutine on the stand-ins' loop, and return its result."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(timeout_s)

    async def connect(self):
        """A new connection, for use on the stand-ins' loop."""
        connection = await MessageBus(bus_address=self.address).connect()
        self._connections.append(connection)
        return connection

    async def _wind_up(self):
        for connection in self._connections:
            connection.disconnect()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        closings = [connection.wait_for_disconnect() for connection in self._connections]
        await asyncio.gather(*tasks, *closings, return_exceptions=True)
