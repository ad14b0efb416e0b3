"""When each waiting job will start."""
