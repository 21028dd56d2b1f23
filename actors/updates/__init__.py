"""updaterd: the actors that serve `update.*` calls by running the update engine."""
