"""JSON-RPC on the server side, whatever carries it: the per-peer session and the gateway."""
