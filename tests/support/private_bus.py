"""Runs a private dbus-daemon, which a test uses in place of the system bus."""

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
    """Pass `env` to a daemon. Fake services run on an event loop in a thread: see `run`."""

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
        self.run(self._close_connections())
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
        """Kill dbus-daemon. `start` runs a new one at the same address."""
        self._daemon.kill()
        self._daemon.wait()
        self._daemon.stdout.close()

    def run(self, coroutine, timeout_s=60):
        """Run a coroutine on the fake services' event loop, and return its result."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(timeout_s)

    async def connect(self):
        """A new connection, for use on the fake services' event loop."""
        connection = await MessageBus(bus_address=self.address).connect()
        self._connections.append(connection)
        return connection

    async def _close_connections(self):
        for connection in self._connections:
            connection.disconnect()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        closings = [connection.wait_for_disconnect() for connection in self._connections]
        await asyncio.gather(*tasks, *closings, return_exceptions=True)
