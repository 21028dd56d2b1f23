"""The JSON-RPC server on each service's unix socket."""
