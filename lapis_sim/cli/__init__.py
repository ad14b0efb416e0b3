"""Thin commands that build a scenario. Each imports what it needs when it runs."""
