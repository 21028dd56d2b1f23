#!/bin/sh
# Runs the release's own interpreter on the release's own C library, whatever the board has.
# --argv0 makes this script `sys.executable`, and lets Python find its standard library.
self=$(readlink -f "$0") || exit
runtime=${self%/bin/*}
export SSL_CERT_FILE="${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}"
exec "$runtime/lib/ld.so" --library-path "$runtime/lib" --argv0 "$0" "$runtime/libexec/python" "$@"
