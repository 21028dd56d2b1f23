"""Tokens and consent."""
