"""ONNX policies for the simulator only, and the code that generates them (see `make.py`)."""

from pathlib import Path

FOLDER = Path(__file__).parent
