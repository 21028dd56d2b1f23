"""The update engine and the release builder. They are synchronous, and use no actors."""
