"""What schedulers are made of. Each part answers one question, and knows no policy."""
