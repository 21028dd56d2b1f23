"""The update engine and the release builder. Synchronous, and free of the actor runtime."""
