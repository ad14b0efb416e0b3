"""Selecting and scaling a trace, and feeding it to the scheduler."""
