"""Memory spaces: many agents, applications and tenants on one store. Start at layout.py."""
