"""Whether two graphs compute the same: comparison, taps and proofs."""

from convlab.verify.compare import Comparison, check_step, compare

__all__ = ["Comparison", "check_step", "compare"]
