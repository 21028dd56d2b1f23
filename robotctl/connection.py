"""The earlier name of the blocking client."""

from ducklib.blocking_client import BlockingClient

Connection = BlockingClient
