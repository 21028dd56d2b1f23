"""ONNX policies for the simulator only, and the code that generates them (see `make.py`)."""

from pathlib import Path

FOLDER = Path(__file__).parent
OFFICIAL_SHAPED = FOLDER / "official_shaped"
FIRST_RELEASE = FOLDER / "release_0_1_0"
"""The networks of release 0.1.0, which were made for an ideal servo. Only replays need them."""
