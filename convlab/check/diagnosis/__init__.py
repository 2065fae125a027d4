"""Where two graphs part and why, once a verdict says that they do."""

from convlab.check.diagnosis.alignment import Aligned, aligned
from convlab.check.diagnosis.divergence import Divergence
from convlab.check.diagnosis.locate import find_divergence

__all__ = ["Aligned", "Divergence", "aligned", "find_divergence"]
