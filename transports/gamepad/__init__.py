"""padd: from a gamepad's events to the intents that any client would send."""
