"""Storage, caches and links, and the connection that moves the files of running jobs."""
