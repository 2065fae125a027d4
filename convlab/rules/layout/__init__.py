"""Where cells lie in memory: data formats, transposes and blocks."""

from convlab.support.discovery import import_all

import_all(__name__)
