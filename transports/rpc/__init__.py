"""The server side of JSON-RPC, shared by all transports: the per-peer session and the gateway."""
