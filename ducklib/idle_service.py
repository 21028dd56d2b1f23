"""Tells, without starting it, whether an on-demand service has stopped for lack of demand."""

import os

from protocols.services import Layout, Service


def is_idle(layout: Layout, service: Service) -> bool:
    """A daemon removes its identity file as it exits. Stopping its unit removes the socket too."""
    exists = os.path.exists  # Unlike Path.exists, it never raises.
    left_unused = exists(layout.idle_marker(service.name))
    running = exists(layout.identity(service.name))
    return left_unused and not running and exists(layout.socket(service))
