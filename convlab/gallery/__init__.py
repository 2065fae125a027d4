"""Named example graphs, small enough to check by hand."""

from convlab.discovery import import_all
from convlab.gallery.shelf import EXAMPLES, Example, example, examples

__all__ = ["EXAMPLES", "Example", "example", "examples"]

import_all(__name__)
