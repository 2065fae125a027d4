"""What a map is made of."""

from collections.abc import Sequence
from typing import NamedTuple


class Part(NamedTuple):
    """A node, or a group of parts: the places from `start` up to `stop`.

    A group is a name scope unless it is `inferred` from how its nodes are wired.
    """

    label: str
    start: int
    stop: int
    parts: tuple["Part", ...] = ()
    inferred: bool = False

    @property
    def places(self) -> range:
        return range(self.start, self.stop)

    @property
    def size(self) -> int:
        return self.stop - self.start


def inferred_group(label: str, parts: Sequence[Part]) -> Part:
    """A group of neighbouring parts. One part alone stays as it is."""
    if len(parts) == 1:
        return parts[0]
    return Part(label, parts[0].start, parts[-1].stop, tuple(parts), inferred=True)
