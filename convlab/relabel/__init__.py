"""Finding the fewest ops that only relabel axes. The layout rules and the writers share this."""
