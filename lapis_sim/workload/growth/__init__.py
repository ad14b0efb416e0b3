"""More demand or less, by resampling a trace's users and weeks."""
