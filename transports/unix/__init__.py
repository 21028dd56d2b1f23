"""JSON-RPC on unix sockets: the server side of every service, and the client side."""
