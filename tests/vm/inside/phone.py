"""A test phone that speaks Bluetooth's ATT on a raw socket, so nothing pairs or retries for it."""

import contextlib
import ctypes
import os
import queue
import select
import socket
import struct
import threading
import uuid

CHARACTERISTIC = uuid.UUID("6f5d2a11-3b47-4c8e-9a1f-2d7e8c4b6019").bytes[::-1]
TIMEOUT_S = 120

_ATT_CHANNEL = 4
_LE_PUBLIC = 1
_SOL_BLUETOOTH = 274
_SECURITY = 4
_ENCRYPTED = 2
# ATT opcodes.
_ERROR = 0x01
_MTU = 0x02
_READ_BY_TYPE = 0x08
_READ = 0x0A
_WRITE = 0x12
_COMMAND = 0x52
_NOTIFICATION = 0x1B
_INDICATION = 0x1D
_CONFIRMATION = 0x1E
_NOT_SUPPORTED = 0x06  # An ATT error code.


def _call_libc(function, sock, address):
    """Bind or connect through libc, as Python's socket addresses cannot name an LE channel."""
    raw = bytes.fromhex(address.replace(":", ""))[::-1]
    packed = struct.pack("<HH6sHBx", socket.AF_BLUETOOTH, 0, raw, _ATT_CHANNEL, _LE_PUBLIC)
    if getattr(ctypes.CDLL(None, use_errno=True), function)(sock.fileno(), packed, len(packed)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Link:
    def __init__(self, own_address, remote_address):
        self._sock = socket.socket(socket.AF_BLUETOOTH, socket.SOCK_SEQPACKET, socket.BTPROTO_L2CAP)
        _call_libc("bind", self._sock, own_address)
        _call_libc("connect", self._sock, remote_address)

    def close(self):
        self._sock.close()


class Phone(Link):
    def __init__(self, own_address, robot_address, mtu):
        super().__init__(own_address, robot_address)
        self._mtu = mtu
        self._chunks = []
        self._unread = b""
        self._responses = queue.Queue()
        self._notifications = queue.Queue()
        self._listening = threading.Thread(target=self._listen, daemon=True)
        self._listening.start()
        self._request(struct.pack("<BH", _MTU, mtu))
        self._handle = self._find_characteristic()

    def encrypt(self):
        """Pair, or use the bond if there is one."""
        with contextlib.suppress(OSError):  # This fails if the link is already encrypted.
            self._sock.setsockopt(_SOL_BLUETOOTH, _SECURITY, bytes([_ENCRYPTED, 0]))
        assert select.select([], [self._sock], [], TIMEOUT_S)[1]
        return self._sock.getsockopt(_SOL_BLUETOOTH, _SECURITY, 2)[0] >= _ENCRYPTED

    def version(self):
        return list(self._request(struct.pack("<BH", _READ, self._handle))[1:])

    def subscribe(self):
        self._request(struct.pack("<BHH", _WRITE, self._handle + 1, 1))

    def write(self, text, acknowledged=True):
        """Returns the ATT error, if there is one."""
        data = text.encode()
        size = self._mtu - 3
        head = struct.pack("<BH", _WRITE if acknowledged else _COMMAND, self._handle)
        for start in range(0, len(data), size):
            packet = head + data[start : start + size]
            if not acknowledged:
                self._sock.send(packet)
            elif (response := self._request(packet))[0] == _ERROR:
                return response[4]
        return None

    def read(self):
        """The next line, or None when the link drops."""
        while b"\n" not in self._unread:
            if (chunk := self._notifications.get(timeout=TIMEOUT_S)) is None:
                return None
            self._unread += chunk
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode()

    def chunk_sizes(self):
        return [len(chunk) for chunk in self._chunks]

    def close(self):
        with contextlib.suppress(OSError):
            self._sock.shutdown(socket.SHUT_RDWR)
        self._listening.join(TIMEOUT_S)
        super().close()

    def _find_characteristic(self):
        start = 1
        while True:
            found = self._request(struct.pack("<BHHH", _READ_BY_TYPE, start, 0xFFFF, 0x2803))
            assert found[0] != _ERROR, "the robot does not offer the characteristic"
            for at in range(2, len(found), found[1]):
                (start,) = struct.unpack_from("<H", found, at + 3)
                if found[at + 5 : at + found[1]] == CHARACTERISTIC:
                    return start

    def _request(self, packet):
        self._sock.send(packet)
        response = self._responses.get(timeout=TIMEOUT_S)
        assert response, "the link dropped"
        return response

    def _listen(self):
        with contextlib.suppress(OSError):
            # Linux 6.1 holds the socket's lock while a read waits, which would block each write.
            while select.select([self._sock], [], []) and (packet := self._sock.recv(1024)):
                if packet[0] == _NOTIFICATION:
                    self._chunks.append(packet[3:])
                    self._notifications.put(packet[3:])
                elif packet[0] == _INDICATION:
                    self._sock.send(bytes([_CONFIRMATION]))
                elif packet[0] % 2:
                    self._responses.put(packet)
                else:
                    self._sock.send(bytes([_ERROR, packet[0], 0, 0, _NOT_SUPPORTED]))
        self._notifications.put(None)
        self._responses.put(None)
