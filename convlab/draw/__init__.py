"""Diagrams, grids, figures and static HTML."""

from convlab.draw import device  # registers its views
from convlab.draw.diagram import Cluster, Diagram
from convlab.draw.files import export

__all__ = ["Cluster", "Diagram", "device", "export"]
