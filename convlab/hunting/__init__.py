"""Searching families of graphs for the smallest one on which a rule goes wrong, or for all."""

from convlab.hunting.choices import FAMILIES, Draw, Family
from convlab.hunting.result import Hunt
from convlab.hunting.search import hunt
from convlab.hunting.sweeping import Sweep, sweep
from convlab.support.discovery import import_all

__all__ = ["FAMILIES", "Draw", "Family", "Hunt", "Sweep", "hunt", "sweep"]

import_all(__name__)
