"""What the checks of several steps come to. Each step counts as no more than its check showed."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from convlab.draw.cards import badge
from convlab.draw.diagram import WHOLE_GRAPH_NODES
from convlab.draw.markup import Html, h
from convlab.rewrite import Step


class Standing(NamedTuple):
    tone: str
    words: str


# From the worst to the best.
DIFFERENT = Standing("bad", "changed the result")
INCONCLUSIVE = Standing("unsure", "inconclusive")
UNCHECKED = Standing("unsure", "lossy, not checked until shown")
LOSSY = Standing("good", "lossy, within rounding")
TESTED = Standing("good", "tested")
PROVED = Standing("good", "proved")
_ORDER = (DIFFERENT, INCONCLUSIVE, UNCHECKED, LOSSY, TESTED, PROVED)


def standing(step: Step) -> Standing:
    """A lossy step's check runs a large model in full, so that waits until a view asks for it."""
    is_large = len(step.before.nodes) > WHOLE_GRAPH_NODES
    if is_large and step.definition.kind == "lossy" and "check" not in vars(step):
        return UNCHECKED
    check = step.check
    if not check.agrees:
        return DIFFERENT if check.verdict == "different" else INCONCLUSIVE
    if check.evidence == "proved":
        return PROVED
    return LOSSY if step.definition.kind == "lossy" else TESTED


def tally(steps: Sequence[Step]) -> Html:
    """How many steps have each standing. None is green once one of them is in doubt."""
    counts = Counter(map(standing, steps))
    in_doubt = counts[DIFFERENT] or counts[INCONCLUSIVE]

    def entry(kind: Standing) -> Html:
        words = f"{counts[kind]} {kind.words}"
        quiet = in_doubt and kind.tone == "good"
        return h("span.cl-note", words) if quiet else badge(kind.tone, words)

    return h("span.cl-tally", (entry(kind) for kind in _ORDER if counts[kind]))
