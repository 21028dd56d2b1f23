"""Trains the simulator's policies, on the same body and servos as the simulated world."""
