"""flockd: this robot as a member of a flock, and as its coordinator."""
