"""What a runtime or a device can run: its ops, its limits, and the real ones that are shipped."""

from convlab.support.errors import ConvlabError
from convlab.targets.micro import MICRO
from convlab.targets.target import Obstacle, Target
from convlab.targets.tensorflow import TENSORFLOW
from convlab.targets.xnnpack import XNNPACK

__all__ = ["MICRO", "TARGETS", "TENSORFLOW", "XNNPACK", "Obstacle", "Target", "find_target"]

TARGETS = {target.name: target for target in (MICRO, XNNPACK, TENSORFLOW)}


def find_target(wanted: str | Target) -> Target:
    if isinstance(wanted, Target):
        return wanted
    if not isinstance(wanted, str) or wanted not in TARGETS:
        raise ConvlabError(f"expected a Target, or one of {', '.join(TARGETS)}; found {wanted!r}")
    return TARGETS[wanted]
