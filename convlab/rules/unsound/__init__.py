"""Faults that compilers have shipped, kept to be looked at. No default run applies them."""
