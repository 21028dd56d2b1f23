"""Code that robotctl's commands share: flags, robot selection, output and exit codes."""
