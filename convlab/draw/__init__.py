"""Diagrams, grids, figures and static HTML."""

from convlab.draw import device, footprint  # they register their views
from convlab.draw.files import export

__all__ = ["device", "export", "footprint"]
