"""mediad's camera worker: the camera, ball detection, the microphone and the speaker."""
