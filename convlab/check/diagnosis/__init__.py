"""Where two graphs part and why.

`alignment` pairs the layers of both, `stretches` cuts the graphs there, and `wrong` runs both
`parts` of each stretch on the same values. `causes` says what differs in the first that disagrees.
If none does, `noise` and `ranges` look for quantization that does not suit the data, and
`kernels` for an op that a runtime gets wrong.
"""

from convlab.check.diagnosis.counterparts import Aligned, aligned
from convlab.check.diagnosis.divergence import Divergence
from convlab.check.diagnosis.locate import Examination, find_divergence

__all__ = ["Aligned", "Divergence", "Examination", "aligned", "find_divergence"]
