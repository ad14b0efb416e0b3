"""Errors, bounds, units and containers, which know nothing of batch systems."""
