"""WebRTC: signalling, the tracks and the two data channels."""
