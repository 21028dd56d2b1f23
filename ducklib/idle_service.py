"""Tells, without starting it, whether an on-demand service has stopped for lack of demand."""

import os

from protocols.services import Layout, Service


def is_idle(layout: Layout, service: Service) -> bool:
    """A daemon removes its identity file as it exits. Stopping its unit removes the socket too."""
    listening = service.on_demand and os.path.exists(layout.socket(service))  # noqa: PTH110
    return listening and not os.path.exists(layout.identity(service.name))  # noqa: PTH110
