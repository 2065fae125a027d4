"""Models that only their own framework can read. It exports them to a format that convlab has."""
