"""A real MQTT broker, on loopback or on a host from `lan_hosts.py`.

with Mosquitto(users={"duck": "secret"}, tls=True) as broker:
    connect(broker.url, broker.ca_file)
    broker.restart()
"""

import os
import subprocess
import tempfile
from pathlib import Path

from robotctl.testing.simulator_process import free_port
from tests.support.waiting import require_program, wait_for


class Mosquitto:
    """With `users`, only they may connect. With `tls`, `ca_file` is the certificate to trust."""

    def __init__(self, host=None, *, users=None, tls=False, settings=()):
        self.address = host.address if host else "127.0.0.1"
        self.port = free_port()
        self.url = f"{'mqtts' if tls else 'mqtt'}://{self.address}:{self.port}"
        self._prefix = host.command() if host else []
        self._program = require_program("mosquitto")
        self._temporary = tempfile.TemporaryDirectory(prefix="dt-")
        folder = Path(self._temporary.name)
        self._config = folder / "mosquitto.conf"
        self._log = folder / "log"
        self.ca_file = folder / "certificate.pem" if tls else None
        lines = [
            "user root",  # Otherwise root's mosquitto switches to a user who cannot read `folder`.
            "set_tcp_nodelay true",
            *settings,
            f"listener {self.port} {self.address}",
            f"allow_anonymous {'false' if users else 'true'}",
        ]
        if users:
            lines.append(f"password_file {_write_passwords(folder / 'passwords', users)}")
        if tls:
            key = _certify(self.address, self.ca_file)
            lines += [f"certfile {self.ca_file}", f"keyfile {key}"]
        self._config.write_text("\n".join([*lines, ""]))
        self._log.touch()
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        print(self.log[-4000:])
        self._temporary.cleanup()

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def start(self):
        runs = self.log.count(" running")
        command = ["setpriv", "--pdeathsig=KILL", self._program, "-c", self._config]
        with self._log.open("a") as log:
            self.process = subprocess.Popen([*self._prefix, *command], stdout=log, stderr=log)

        def running():
            assert self.process.poll() is None, self.log
            return self.log.count(" running") > runs

        wait_for(running, "mosquitto")

    def stop(self):
        """Kill the broker, so that it loses every session and subscription."""
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()


def _write_passwords(path, users):
    path.touch(0o600)
    for user, password in users.items():
        subprocess.run(
            [require_program("mosquitto_passwd"), "-b", path, user, password], check=True
        )
    return path


def _certify(address, certificate):
    key = certificate.with_name("key.pem")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    subprocess.run(
        [
            *(require_program("openssl"), *request.split(), "-subj", "/CN=broker"),
            *("-addext", f"subjectAltName=IP:{address}", "-keyout", key, "-out", certificate),
        ],
        check=True,
        capture_output=True,
    )
    return key


os.environ["PATH"] += os.pathsep + "/usr/sbin"  # Debian installs mosquitto there.
