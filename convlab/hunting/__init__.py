"""Searching families of graphs for the smallest one on which a rule goes wrong."""

from convlab.hunting.choices import FAMILIES, Draw, Family
from convlab.hunting.result import Hunt
from convlab.hunting.search import hunt
from convlab.support.discovery import import_all

__all__ = ["FAMILIES", "Draw", "Family", "Hunt", "hunt"]

import_all(__name__)
