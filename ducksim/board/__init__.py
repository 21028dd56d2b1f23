"""configd's backends for a simulated duck. They never use the host's D-Bus, radios or power."""
