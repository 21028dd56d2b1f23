"""What updaterd needs in the simulator: sample releases, and a stand-in for systemctl."""
