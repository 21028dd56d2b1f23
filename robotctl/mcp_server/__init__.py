"""`robotctl mcp`: the robot as a few bounded tools for a language model."""
