"""The `behaviour` task: every member starts a program of its own owner's, at one instant."""
