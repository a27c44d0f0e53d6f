"""Results that stay current: watches, live pages and the change feed."""
