"""The Model Context Protocol server of `robotctl mcp`: tools for a language model."""
