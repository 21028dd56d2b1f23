"""Stores and runs an owner's own programs."""
