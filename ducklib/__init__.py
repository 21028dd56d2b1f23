"""The mechanisms that the daemons, the updater, robotctl and the simulator all use."""
