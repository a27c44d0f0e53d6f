"""The blocks that an agent remembers with, and `Memory`, which composes them."""
