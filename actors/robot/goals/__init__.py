"""Walks to a point, turns, or approaches the ball. This is the project's only steering code."""
