"""Makes `python -m ducksim` another name for `robotctl sim`."""

import runpy
import sys

sys.argv.insert(1, "sim")
runpy.run_module("robotctl", run_name="__main__")
