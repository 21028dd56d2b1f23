"""Relays stdin and stdout to a unix socket. QEMU runs it for each connection from the guest."""

import contextlib
import os
import select
import socket
import sys

with socket.socket(socket.AF_UNIX) as service, contextlib.suppress(OSError):
    service.connect(sys.argv[1])
    routes = {0: service.fileno(), service.fileno(): 1}
    while data := os.read(source := select.select(list(routes), [], [])[0][0], 65536):
        while data:
            data = data[os.write(routes[source], data) :]
