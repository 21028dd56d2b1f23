"""The WebSocket that each network peer connects with, for JSON-RPC or for WebRTC signalling."""
