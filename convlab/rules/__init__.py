"""The built-in rules, in a folder for each subject. Code that defines no rule is in `helpers/`."""

from importlib import import_module
from pkgutil import walk_packages

from convlab.rewrite.rule import DEFAULT_RULES, HOUSEKEEPING, RULES, TAKEN_BACK_BY

# The value-preserving rules, in the order in which each sweep tries them.
_DEFAULTS = """
    fold-sizes tidy
    recognize-chain recover-dilation sink-space-to-batch cancel-batch-pair
    fold-pad fuse-bias fold-batch-norm fold-scale add-to-bias fold-shift fuse-activation fold-crop
    fold-forward merge-groups drop-neutral
    merge-relabelling move-relabelling fold-transpose
"""
# The order in which the others are listed. A rule that is not named here comes first.
_OTHERS = """
    space-to-depth
    transposed-as-convolution transposed-as-depth-to-space
    fill-dilation equalize-dilations split-groups widen-weights view-as-reshape
    merge-bias-in-any-layout assume-centred-padding
    tflite-recover-dilation guess-same-padding ignore-inner-stride
    expand-dilation to-nhwc to-nchw merge-adds negative-padding-as-slice
    fake-quant-to-pair int8-conv int8-matmul int8-op requantize calibrate fold-into-scales
    fold-int8-arithmetic move-across-pair sink-dequantize open-int8-conv
    cancel-transposes sink-transpose raise-transpose
"""
# Steps that only clear up. Reports and the timeline group them.
_HOUSEKEEPING = "fold-sizes tidy drop-neutral merge-relabelling move-relabelling"
# A rule that is asked for beside "default" puts aside the default ones that would take it back.
_TAKEN_BACK = {
    "sink-transpose": "move-relabelling",
    "raise-transpose": "move-relabelling",
    "sink-dequantize": "move-relabelling",
    "split-groups": "merge-groups",
    "view-as-reshape": "merge-relabelling move-relabelling",
}

for _module in walk_packages(__path__, f"{__name__}."):
    import_module(_module.name)
DEFAULT_RULES.extend(_DEFAULTS.split())
RULES.update({name: RULES.pop(name) for name in _OTHERS.split()})
HOUSEKEEPING.update(_HOUSEKEEPING.split())
TAKEN_BACK_BY.update({name: others.split() for name, others in _TAKEN_BACK.items()})
