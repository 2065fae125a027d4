"""The tabs. Each file registers a function from the session to HTML, and the actions it needs."""

from convlab.support.discovery import import_all

import_all(__name__)
