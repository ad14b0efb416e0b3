"""The outcome of a run, and the folder that holds it."""
