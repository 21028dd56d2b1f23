"""updaterd: the actors that serve `update.*` and `policy.*` by running the update engine."""
