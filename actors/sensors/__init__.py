"""The head's senses."""
