"""The exit codes of a daemon, and of the simulator."""

EXIT_FAILED = 1
EXIT_MISCONFIGURED = 2
EXIT_ALREADY_RUNNING = 4
EXIT_UNUSED = 10
"""An on-demand service has stopped for lack of demand, and is not to be restarted."""
