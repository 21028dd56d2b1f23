"""WebSockets: the connection that every network peer has, and the API over it."""
