"""The base actors, supervisor and launcher that every service runs on."""
