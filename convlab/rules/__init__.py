"""The built-in rules: one rule, or one close family, in each file."""

from convlab.rewrite.rule import DEFAULT_RULES
from convlab.support.discovery import import_all

# The value-preserving rules, in the order in which each sweep tries them.
DEFAULT_RULES.extend(
    [
        "tidy",
        "recover-dilation",
        "sink-space-to-batch",
        "cancel-batch-pair",
        "fold-pad",
        "fuse-bias",
        "fold-batch-norm",
        "fold-scale",
        "add-to-bias",
        "fold-shift",
        "fuse-activation",
        "fold-crop",
    ]
)

import_all(__name__)
