"""Jupyter views of convlab graphs, steps and comparisons."""
