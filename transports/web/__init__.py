"""mediad's network side: its ports, who is let in, and what they may do."""
