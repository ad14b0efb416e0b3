"""Plans: the least value of a key, or the cheapest mix of offers, that meets some goals."""
