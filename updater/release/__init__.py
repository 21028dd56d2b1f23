"""Builds a release from two layers, the project's code and its dependencies, and signs it.

The layers are staged separately so that several releases can share one set of dependencies.
"""
