"""`python -m ducksim.speaker WORLD_SOCKET DUCK` is the simulator's `aplay`.

It reads a 16-bit WAV from stdin, reports it to the physics service, and sleeps for its duration.
It must start quickly, because robotd kills it when the next sound starts, which may be 0.1 s later.
So it uses only the standard library: importing `ducklib.blocking_client` would take over 0.1 s.
"""

import json
import socket
import sys
import time
import wave
from array import array
from collections.abc import Iterable

FULL_SCALE = 32768


def peak_of(samples: Iterable[int]) -> float:
    """The loudest of some 16-bit samples, from 0 to 1."""
    return max(map(abs, samples), default=0) / FULL_SCALE


def play(world_socket: str, duck: str) -> None:
    with wave.open(sys.stdin.buffer) as sound:
        samples = array("h", sound.readframes(sound.getnframes()))
        duration_s = len(samples) / sound.getnchannels() / sound.getframerate()
    noise = {"duck": duck, "duration_s": duration_s, "peak": peak_of(samples)}
    request = {"jsonrpc": "2.0", "id": 1, "method": "world.hear", "params": noise}
    with socket.socket(socket.AF_UNIX) as world:
        world.settimeout(5)
        world.connect(world_socket)
        world.sendall(json.dumps(request).encode() + b"\n")
        if error := json.loads(world.makefile("rb").readline()).get("error"):
            sys.exit(error["message"])
    time.sleep(duration_s)


if __name__ == "__main__":
    play(*sys.argv[1:])
