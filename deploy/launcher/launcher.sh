#!/bin/sh
# Starts one of a release's programs. It resolves the `current` link first, so that the program
# keeps using the same release if an update moves that link.
self=$(readlink -f "$0") || exit
exec python@PYTHON@ -I -S -B "${self%/bin/*}/boot.py" "$self" "$@"
