"""A real-time data grid: a job is admitted only with reservations that meet its deadline."""
