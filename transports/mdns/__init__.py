"""Announces and discovers robots by mDNS. zeroconf is imported on first use."""
