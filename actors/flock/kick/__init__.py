"""The `kick` task: the members search for a ball, bid their distances, and the nearest kicks it."""
