#!/bin/sh
# Starts one of a release's programs. It resolves the `current` link first, so that the program
# keeps using the same release if an update moves that link.
self=$(readlink -f "$0") || exit
release=${self%/bin/*}
python=$release/runtime/bin/python3
# A power cut can leave a script empty, and an empty script succeeds.
[ -s "$python" ] || { echo "$python is missing or empty" >&2 && exit 1; }
exec "$python" -I -S -B "$release/boot.py" "$self" "$@"
