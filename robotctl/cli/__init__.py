"""What the commands share: the command tree, the robot that they reach, output and exit codes."""
