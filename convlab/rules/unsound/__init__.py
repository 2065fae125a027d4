"""Faults that compilers have shipped, kept to be looked at. No default run applies them."""

from convlab.support.discovery import import_all

import_all(__name__)
