"""Crux as other frameworks see it. Each module imports its own framework, which is an extra."""
