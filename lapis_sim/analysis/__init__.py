"""Work on finished runs and on traces."""
