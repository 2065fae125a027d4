"""onnx imports this package, which has no wheel for the browser, for types such as bfloat16.

Each stands here as raw bytes of its size, on which no arithmetic works.
"""

import numpy as np


def __getattr__(name: str) -> np.dtype[np.void]:
    if name.startswith("_"):
        raise AttributeError(name)
    return np.dtype([(name, "V2" if name == "bfloat16" else "V1")])
