"""Builds a release from the project's code, its dependencies and a Python runtime, and signs it.

The layers are staged separately so that several releases can share one set of dependencies.
"""
