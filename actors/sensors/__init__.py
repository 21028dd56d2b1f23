"""The services that read the sensors in the head: the camera (mediad) and depth (tofd)."""
