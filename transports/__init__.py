"""Adapters that turn JSON-RPC from outside into actor messages. They own nothing."""
