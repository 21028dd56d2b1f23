"""The world as a service: one physics worker behind `world.sock` and a pty for each duck."""
