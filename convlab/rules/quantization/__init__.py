"""The way from floats to int8, one identity at a time. None of these rules is a default one."""

from convlab.support.discovery import import_all

import_all(__name__)
