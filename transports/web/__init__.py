"""mediad's HTTP server: the console, snapshots and the WebSocket endpoints."""
