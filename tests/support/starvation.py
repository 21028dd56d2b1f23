"""Starves a service of CPU, without taking any from the rest of the machine."""

import contextlib
import os
import signal
import threading
import time

_RUN_S = 0.002


@contextlib.contextmanager
def starved(process_group, share):
    """Lets the group's processes run for only this share of the time, in short turns."""
    fed = threading.Event()

    def take_turns():
        while not fed.is_set():
            os.killpg(process_group, signal.SIGSTOP)
            fed.wait(_RUN_S / share - _RUN_S)
            os.killpg(process_group, signal.SIGCONT)
            time.sleep(_RUN_S)

    thread = threading.Thread(target=take_turns, daemon=True)
    thread.start()
    try:
        yield
    finally:
        fed.set()
        thread.join()
