"""Named example graphs, small enough to check by hand."""

from convlab.gallery.table import EXAMPLES, example, examples
from convlab.support.discovery import import_all

__all__ = ["EXAMPLES", "example", "examples"]

import_all(__name__)
