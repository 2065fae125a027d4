"""The built-in rules: one rule, or one close family, in each file."""

from convlab.discovery import import_all

# The value-preserving rules, in the order in which each sweep tries them.
DEFAULT_RULES: tuple[str, ...] = ()

import_all(__name__)
