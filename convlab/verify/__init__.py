"""Whether two graphs compute the same: comparison, taps and proofs."""

from convlab.verify.compare import compare
from convlab.verify.comparison import Comparison, Divergence
from convlab.verify.difference import TensorDiff, Tolerance
from convlab.verify.step import check_step

__all__ = ["Comparison", "Divergence", "TensorDiff", "Tolerance", "check_step", "compare"]
