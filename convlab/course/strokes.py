"""A data set that needs no download: pictures of one stroke."""

import numpy as np

from convlab.core.tensors import Array

_SIDE, _LENGTH = 8, 4
_DIRECTIONS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])


def strokes(count: int, seed: int = 0) -> tuple[Array, Array]:
    """Noisy pictures, count × 2 × 8 × 8 with values from 0 to 1, and the direction of each.

    The stroke is in the first channel: 0 is across, 1 down, 2 down to the right and 3 down to the
    left. The second channel has another stroke, which does not count.
    """
    rng = np.random.default_rng(seed)
    pictures = rng.uniform(0, 0.4, (count, 2, _SIDE, _SIDE)).astype("float32")
    directions = rng.integers(len(_DIRECTIONS), size=(count, 2))
    for at in np.ndindex(count, 2):
        cells = np.outer(np.arange(_LENGTH), _DIRECTIONS[directions[at]])
        cells += rng.integers(-cells.min(0), _SIDE - cells.max(0))
        pictures[at][tuple(cells.T)] += 0.6
    return pictures, directions[:, 0]
