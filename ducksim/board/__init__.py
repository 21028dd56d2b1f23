"""What configd finds on a simulated duck. Nothing here touches the host's bus, radio or power."""
