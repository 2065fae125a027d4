"""The TFLite converter's dilation recovery, faults included, and what it does to a model."""

from convlab.support.discovery import import_all

import_all(__name__)
