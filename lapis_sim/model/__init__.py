"""Jobs, resources and traces."""
