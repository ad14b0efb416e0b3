"""The clock, its timers and the random streams."""
