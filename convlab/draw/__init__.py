"""Diagrams, grids, figures and static HTML."""
