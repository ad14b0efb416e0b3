"""What the parts of one run share: the life cycle of jobs, and its record."""
