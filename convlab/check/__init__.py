"""Whether two graphs compute the same, and where they part if not."""

from convlab.check.accuracy import Thresholds
from convlab.check.compare import align, compare
from convlab.check.comparison import Comparison
from convlab.check.diagnosis import Aligned, Divergence
from convlab.check.difference import TensorDiff, Tolerance
from convlab.check.step import check_step

__all__ = [
    "Aligned",
    "Comparison",
    "Divergence",
    "TensorDiff",
    "Thresholds",
    "Tolerance",
    "align",
    "check_step",
    "compare",
]
