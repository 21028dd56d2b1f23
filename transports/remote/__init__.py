"""What WebSocket and WebRTC clients have in common: tokens, consent, latency and the API."""
