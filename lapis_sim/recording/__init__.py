"""From a run to its tables, figures and monitoring records."""
