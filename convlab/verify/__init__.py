"""Whether two graphs compute the same: comparison, taps and proofs."""

from convlab.verify.alignment import Aligned
from convlab.verify.cellmap import TensorMap, cell_map
from convlab.verify.compare import align, compare
from convlab.verify.comparison import Comparison, Divergence
from convlab.verify.difference import TensorDiff, Tolerance
from convlab.verify.equations import Cell, Equation, Term
from convlab.verify.step import check_step
from convlab.verify.taps import Stage, Taps, taps

__all__ = [
    "Aligned",
    "Cell",
    "Comparison",
    "Divergence",
    "Equation",
    "Stage",
    "Taps",
    "TensorDiff",
    "TensorMap",
    "Term",
    "Tolerance",
    "align",
    "cell_map",
    "check_step",
    "compare",
    "taps",
]
