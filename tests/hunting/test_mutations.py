"""One-line mutations of the built-in rules, each of which the hunt must catch unaided."""

import inspect
import types
from importlib import import_module

import pytest

from convlab.hunting import hunt
from convlab.relabel.paths import shortest

# For each module, from convlab.rules: the rule to hunt, a text, and what that is changed to.
MUTATIONS = {
    "dilation.recover": [
        ("recover-dilation", "meeting.margins - crops", "meeting.margins + crops"),
        ("recover-dilation", "paddings + meeting.margins", "paddings"),
    ],
    "dilation.helpers.inner_op": [
        ("recover-dilation", "d * self.block[a]", "self.block[a]"),
        ("recover-dilation", "if stride > 1 and", "if False and"),
        ("recover-dilation", "self.conv) * self.block", "self.conv)"),
        ("recover-dilation", "self.node), 1)) * self.block", "self.node), 1))"),
    ],
    "dilation.helpers.pair": [("recover-dilation", "list(block) == leaving", "True")],
    "dilation.helpers.carry": [("recover-dilation", "net.added, net.cut", "net.cut, net.added")],
    "dilation.helpers.spelling": [
        ("recognize-chain", "for digit in group] == wanted", "for digit in group]")
    ],
    "dilation.helpers.spelled_ends": [
        (
            "recognize-chain",
            "End(beyond[0], inner, dealing, margins)",
            "End(beyond[0], inner, dealing, Margins(m[::-1] for m in margins))",
        )
    ],
    "dilation.sink": [("sink-space-to-batch", "padded, inner.margins)", "padded, -inner.margins)")],
    "dilation.cancel_pair": [
        ("cancel-batch-pair", "x, fronts, kept", "x, backs, kept"),
        ("cancel-batch-pair", "paddings - crops", "crops - paddings"),
    ],
    "dilation.expand": [
        ("expand-dilation", "max(geometry.strides) == 1", "True"),
    ],
    "helpers.margins": [
        ("fold-pad", "(p + r, q + s)", "(q + r, p + s)"),
        ("fold-crop", "entry.step in (None, 1)", "True"),
    ],
    "fusion.fold_margins": [
        ("fold-pad", "fill == zero and not pad.quant", "True"),
        ("fold-pad", "_fixed(site, paddings) + own", "_fixed(site, paddings)"),
        ("fold-crop", " * geometry.all_axes(geometry.strides, 1)", ""),
    ],
    "helpers.conv_result": [
        ("fuse-bias", "axis == self.channel_axis", "True"),
        ("fuse-activation", "require(not found,", "require(True,"),
        ("add-to-bias", "set(varying) <= {self.channel_axis}", "True"),
        ("fold-scale", "require(not widens,", "require(True,"),
        ("fold-scale", "(rows, columns) if self.conv.depthwise else columns", "columns"),
    ],
    "fusion.add_to_bias": [
        ("add-to-bias", "-bias if subtracts else bias", "bias"),
        ("add-to-bias", "(subtracts and constant_first)", "False"),
    ],
    "fusion.fold_affine": [
        ("fold-scale", "factor = 1 / factor", "pass"),
        ("fold-scale", "require(not constant_first,", "require(True,"),
        ("fold-scale", "(1 if factor is None else factor)", "1"),
        ("fold-scale", "result.require_fusable()", "pass"),
        ("fold-shift", "-addend if subtracts else addend", "addend"),
        ("fold-shift", "-1.0)", "1.0)"),
    ],
    "fusion.fold_batch_norm": [
        ("fold-batch-norm", 'variance + node.attrs["epsilon"]', "variance"),
        ("fold-batch-norm", "offset - mean * factor", "offset - mean"),
    ],
    "layout.data_format": [
        ("to-nhwc", "(y, axes.inverse.kept)", "(y, axes.kept)"),
        ("to-nchw", "zip(flat[::2], flat[1::2])", "zip(flat[1::2], flat[::2])"),
    ],
    "layout.helpers.permutations": [
        (
            "cancel-transposes",
            "Axes.ordered(order).forward(inner, 0)",
            "Axes.ordered(inner).forward(order, 0)",
        ),
        (
            "sink-transpose",
            "(settings.result or axes).inverse.kept",
            "(settings.result or axes).kept",
        ),
    ],
    "..ops.slicing": [("move-relabelling", "axes.forward(old,", "axes.backward(old,")],
    "..ops.reductions": [
        ("move-relabelling", "[axes.place(axis) for", "[axes.origins[axis] or 0 for")
    ],
    "..relabel.nodes": [
        ("move-relabelling", 'value.transpose(setting) if op == "Transpose" else ', "")
    ],
    "..relabel.paths": [
        (
            "merge-relabelling",
            "for axis in move.setting for",
            "for axis in np.argsort(move.setting) for",
        )
    ],
    "..relabel.weights": [("fold-transpose", "Axes.ordered(order).inverse", "Axes.ordered(order)")],
    "fold_sizes": [("fold-sizes", "value=graph.known(name)", "value=graph.known(name) * 0 + 1")],
    "fusion.fold_forward": [
        ("fold-forward", "not (pads and addend.any())", "True"),
        ("fold-forward", "(x, -one, c)", "(x, one, c)"),
        ("fold-forward", "offset - mean * factor", "offset - mean"),
        ("fold-forward", "np.prod(sizes) == sizes[axis]", "True"),
    ],
    "fusion.merge_groups": [
        ("merge-groups", "even and whole", "whole"),
        ("merge-groups", "conv.activation == first.activation", "True"),
    ],
    "layout.space_to_depth": [
        ("space-to-depth", "[0, 2, 1, 3, 4, 5]", "[0, 2, 3, 1, 4, 5]"),
        ("space-to-depth", "[-front % stride", "[front % stride"),
        ("space-to-depth", "max(geometry.dilations) == 1", "True"),
    ],
    "fusion.negative_padding": [
        ("negative-padding-as-slice", "all_axes(crops,", "all_axes([c[::-1] for c in crops],")
    ],
    "portability.fill_kernel": [("equalize-dilations", "max(common, 1)", "max(common, 2)")],
    "portability.split_groups": [
        ("split-groups", "[index * each]", "[(count - 1 - index) * each]")
    ],
    "portability.depth_to_space": [
        ("transposed-as-depth-to-space", "[0, 2, 5, 1, 3, 4]", "[0, 2, 5, 3, 1, 4]"),
        (
            "transposed-as-depth-to-space",
            "(-(front % s), -(back % s))",
            "(-(back % s), -(front % s))",
        ),
    ],
    "portability.helpers.weights": [("split-groups", "[picked - 1]", "[picked * 0]")],
    "fusion.merge_adds": [
        ("merge-adds", "np.subtract(u, v)", "np.subtract(v, u)"),
        ("merge-adds", "(sign * a_sign, a)", "(a_sign, a)"),
    ],
}


def functions(code):
    """The code of a module's functions and methods."""
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType) and inner.co_name != "__annotate__":
            yield from [inner] if inner.co_flags & inspect.CO_NEWLOCALS else functions(inner)


def last_line(code):
    return max(end or 0 for _, end, _, _ in code.co_positions())


def mutate(monkeypatch, module, old, new):
    """Swap the changed function's code in place, so that all who imported it see the change."""
    source = inspect.getsource(module)
    assert source.count(old) == 1, f"the mutation no longer fits {module.__name__}"
    line = source[: source.index(old)].count("\n") + 1
    compiled = compile(source.replace(old, new), module.__file__, "exec")
    (code,) = (f for f in functions(compiled) if f.co_firstlineno <= line <= last_line(f))
    target = module
    for name in code.co_qualname.split("."):
        target = getattr(target, name)
    for wrapped in ("function", "func"):  # a rule, or a cached property
        target = getattr(target, wrapped, target)
    monkeypatch.setattr(target, "__code__", code)


@pytest.mark.parametrize(
    ("module", "rule", "old", "new"),
    [(module, *mutation) for module, listed in MUTATIONS.items() for mutation in listed],
)
def test_the_hunt_catches_a_mutation(monkeypatch, module, rule, old, new):
    mutate(
        monkeypatch,
        import_module(module if module[0] == "." else f".{module}", "convlab.rules"),
        old,
        new,
    )
    shortest.cache_clear()
    found = hunt(rule, shrink=False)
    shortest.cache_clear()  # or later tests would get the mutant's paths
    assert found.verdict == "wrong", found
