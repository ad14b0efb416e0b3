"""Folders of a batch system's exports, which stand for a scenario."""
