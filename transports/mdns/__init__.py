"""Robots announce themselves, and are found, by mDNS. zeroconf loads only once it is used."""
