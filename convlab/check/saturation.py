"""Outputs that say too little, because they saturate, or too much, because they break ties."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from convlab.check.comparison import Comparison
from convlab.check.difference import TensorDiff, Tolerance, distance, finite
from convlab.check.rounding import Simulation, is_coarse
from convlab.check.trial import Trial, allowance
from convlab.core.graph import Graph
from convlab.core.op import role
from convlab.core.tensors import Array
from convlab.support.text import count

_LEAST_LIVE = 0.05  # of an output's elements must respond to the input, for agreement to count
_SWAMPED = 0.4  # of the mean value, as a mean error
_FLOAT_MARGIN = 30  # times their tolerance
_FEW_STEPS = 1.5  # an error that needs no explaining


def _scores(graph: Graph, name: str) -> tuple[str, str] | None:
    """The ArgMax or ArgMin that an output comes from, and what that op chooses among."""
    node = graph.node(name)
    while role(node) == "move" or node.op == "Cast":
        node = graph.node(node.inputs[0])
    return (node.op, node.inputs[0]) if node.op in ("ArgMax", "ArgMin") else None


def excuse_ties(
    trial: Trial, tensors: Sequence[TensorDiff], tolerance: Tolerance | None
) -> tuple[list[TensorDiff], list[str]]:
    """Let labels differ where the scores behind them are within tolerance of a tie."""
    excused, notes = [], []
    for labels in tensors:
        ours, theirs = _scores(trial.a, labels.name_a), _scores(trial.b, labels.name_b)
        if ours and theirs and ours[0] == theirs[0] and labels.same_shape and not labels.identical:
            (scores,) = trial.judge(trial.measure([(ours[1], theirs[1])]), tolerance)
            tied = scores.agrees and _tied(labels, scores)
            labels = replace(labels, allowed=np.where(tied, labels.error, 0))
            if labels.agrees:
                flips = count(int(np.count_nonzero(labels.error)), "label")
                notes.append(f"{flips} of {labels.title} fell on the other side of a tie.")
        excused.append(labels)
    return excused, notes


def _tied(labels: TensorDiff, scores: TensorDiff) -> bool:
    """Whether the two labels of each cell have scores that the errors there can swap."""
    for axis, classes in enumerate(scores.a.shape):
        shape = (*scores.a.shape[:axis], 1, *scores.a.shape[axis + 1 :])
        if (
            labels.a.size * classes != scores.a.size
            or max(labels.a.max(), labels.b.max()) >= classes
        ):
            continue
        picks = [side.reshape(shape).astype("int64") for side in (labels.a, labels.b)]
        first, second = (np.take_along_axis(scores.a, pick, axis) for pick in picks)
        if (distance(first, second) <= 2 * scores.error.max(axis, keepdims=True)).all():
            return True
    return False


def unless_swamped(result: Comparison) -> Comparison:
    """An error as large as the values is no agreement, even if clipping explains it."""
    for tensor in result.tensors if result.tolerance is None else ():
        values, errors = finite(tensor.a), finite(tensor.error)
        least = np.mean(2 * tensor.step) if tensor.step is not None else 0
        if (
            tensor.a.dtype.kind == "f"
            and errors.size
            and errors.mean() > max(_SWAMPED * np.abs(values).mean(), least)
        ):
            finding = (
                f"rounding or clipping moves {tensor.title} about as far as a fault would;"
                " give inputs like those that the model was calibrated on"
            )
            return replace(result, verdict="inconclusive", finding=finding)
    return result


def clipping_notes(trial: Trial, tensor: TensorDiff | None) -> tuple[str, ...]:
    """If a lossy step's largest error is where a range cut a value off, the error elsewhere."""
    if trial.grids != "unclipped" or tensor is None or tensor.step is None:
        return ()
    if (largest := tensor.max_steps or 0) < _FEW_STEPS:
        return ()
    clipped = np.zeros(tensor.a.shape, bool)
    for (graph, feeds), name in zip(trial.sides, (tensor.name_a, tensor.name_b)):
        (held,), (free,) = (
            Simulation(grids=grids).run(graph, feeds, [name]) for grids in ("redrawn", "unclipped")
        )
        clipped |= distance(held, free) > tensor.step / 2
    elsewhere = np.max(tensor.error / tensor.step, where=~clipped, initial=0)
    if clipped.all() or largest - elsewhere < 0.5:
        return ()
    return (
        f"That error is saturation: these inputs drive {clipped.mean():.2%} of the elements beyond"
        f" a quantized range. Elsewhere the largest error, in steps, is {elsewhere:.3g}.",
    )


def look_further_in(result: Comparison, trial: Trial, other: Trial) -> tuple[Comparison, Trial]:
    """Keep an agreement only if the outputs could have shown a fault.

    `other` is another sample of the same sizes. Where outputs do not respond to the change of
    sample, the graphs are compared again with activations that never saturate. Returns the trial
    that decided, too.
    """
    if not (result := unless_swamped(result)).agrees:
        return result, trial
    live = _live(trial, other, result.tensors, result.tolerance)
    if all(cells.mean() >= 0.5 and _all_channels(cells) for cells in live):
        return result, trial
    shares = [float(cells.mean()) for cells in live]
    quiet = result.tensors[int(np.argmin(shares))].title
    leaky, leaky_other = replace(trial, activations="leaky"), replace(other, activations="leaky")
    if trial.can_leak:
        pairs = [_behind_labels(trial, tensor) for tensor in result.tensors]
        inner = leaky.judge(leaky.measure(pairs), result.tolerance)
        if not all(tensor.agrees for tensor in inner):
            finding = "saturation makes the outputs agree, but without it they disagree"
            return replace(
                result, verdict="different", finding=finding, tensors=tuple(inner)
            ), leaky
        inner_shares = [
            float(cells.mean()) for cells in _live(leaky, leaky_other, inner, result.tolerance)
        ]
        if min(shares) < _LEAST_LIVE <= min(map(max, shares, inner_shares)):
            note = f"{quiet} hardly responds to the input, so saturation was taken out too."
            return replace(result, notes=(*result.notes, note)), trial
    if min(shares) >= _LEAST_LIVE:
        return result, trial
    finding = (
        f"the outputs agree, but {quiet} is saturated, constant or lost in rounding, and would"
        " hide a fault; give inputs that it responds to"
    )
    return replace(result, verdict="inconclusive", finding=finding), trial


def _behind_labels(trial: Trial, tensor: TensorDiff) -> tuple[str, str]:
    ours, theirs = _scores(trial.a, tensor.name_a), _scores(trial.b, tensor.name_b)
    return (ours[1], theirs[1]) if ours and theirs else (tensor.name_a, tensor.name_b)


def _live(
    trial: Trial, other: Trial, tensors: Sequence[TensorDiff], tolerance: Tolerance | None
) -> list[Array]:
    """For each tensor, which elements change from one sample to the other by more than rounding."""
    coarse = is_coarse(trial.a) or is_coarse(trial.b)
    changed = other.values(0, [tensor.name_a for tensor in tensors])
    live = []
    for tensor, value in zip(tensors, changed):
        if trial.a.tensor(tensor.name_a).constant or trial.a.known(tensor.name_a) is not None:
            live.append(np.ones(1, bool))  # there is nothing behind it that it could hide
            continue
        rounding = np.maximum(0 if tolerance else tensor.allowed, allowance(tensor, 0))
        noise = rounding * (1 if coarse else _FLOAT_MARGIN)
        moved = distance(tensor.a, value) > noise if value.shape == tensor.a.shape else True
        live.append(np.atleast_1d(moved) if value.size else np.ones(1, bool))
    return live


def _all_channels(cells: Array) -> bool:
    return bool(cells.reshape(-1, cells.shape[-1]).any(0).all())
