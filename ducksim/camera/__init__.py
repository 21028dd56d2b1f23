"""The simulator's camera, microphone and speaker, as mediad's backends."""
