"""mediad's devices: the camera, what it sees, the microphone and the speaker."""
