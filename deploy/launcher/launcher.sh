#!/bin/sh
# Resolves its own path first, so that a running program never sees `current` move under it.
self=$(readlink -f "$0") || exit
exec python@PYTHON@ -I -S -B "${self%/bin/*}/boot.py" "$self" "$@"
