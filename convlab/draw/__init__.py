"""Diagrams, grids, figures and static HTML."""

from convlab.draw import device  # registers its views
from convlab.draw.files import export

__all__ = ["device", "export"]
