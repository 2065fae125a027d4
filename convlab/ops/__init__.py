"""Every op once, with all that is known about it."""

from convlab.core.op import OPS
from convlab.support.discovery import import_all

__all__ = ["OPS"]

import_all(__name__)
