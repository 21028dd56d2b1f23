"""What WebSocket and WebRTC peers share: authentication, consent, round-trip checks and RPC."""
