"""Stand-in policies, for the simulator only. `make` writes them; robotd runs them like any."""

from pathlib import Path

FOLDER = Path(__file__).parent
