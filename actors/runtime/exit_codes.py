"""The exit codes of a daemon, and of the simulator."""

EXIT_FAILED = 1
EXIT_MISCONFIGURED = 2
EXIT_ALREADY_RUNNING = 4
