"""Searching families of graphs for the smallest one on which a rule goes wrong."""

from convlab.discovery import import_all
from convlab.hunting.draw import FAMILIES, Draw, Family
from convlab.hunting.result import Hunt
from convlab.hunting.search import hunt

__all__ = ["FAMILIES", "Draw", "Family", "Hunt", "hunt"]

import_all(__name__)
