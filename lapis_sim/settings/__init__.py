"""How a part declares its settings, and how users' code is found by name."""
