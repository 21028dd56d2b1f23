"""flockd: takes part in a flock of robots as a member, and coordinates the runs it starts."""
