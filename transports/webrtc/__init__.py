"""WebRTC: signalling, the video and audio tracks, and the `control` and `teleop` data channels."""
