"""Episodes: what was said and done, by conversation."""
