"""Runs on the board: sends one line to a socket, and prints the line that comes back."""

import socket
import sys

with socket.socket(socket.AF_UNIX) as service:
    service.connect(sys.argv[1])
    service.sendall(sys.stdin.buffer.readline())
    print(service.makefile().readline())
