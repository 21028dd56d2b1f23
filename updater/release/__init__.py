"""Makes a release: `dependencies` and `code` stage its two layers, `packing` and `signing` publish.

The layers are apart so that several releases can share one set of dependencies.
"""
