"""Facts: what is held true, and what was."""
