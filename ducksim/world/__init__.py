"""The simulated world: a service that runs the physics, `world.sock` and each duck's servo bus."""
