"""Runs mediad with its long waits shortened."""

import runpy

from actors.sensors.camera import video_steps
from protocols import media_worker_messages

if __name__ == "__main__":
    media_worker_messages.IDLE_S = 0.3
    video_steps.READING_PERIOD_S = 0.1
    runpy.run_module("actors", run_name="__main__")
