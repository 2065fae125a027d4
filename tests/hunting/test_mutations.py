"""One-line mutations of the built-in rules, each of which the hunt must catch unaided."""

import inspect
import types
from importlib import import_module

import pytest

from convlab.hunting import hunt

# rule, module under convlab.rules, text, and what it is changed to
MUTATIONS = [
    ("recover-dilation", "dilation.helpers.inner_op", "d * self.block[a]", "self.block[a]"),
    (
        "recover-dilation",
        "dilation.helpers.inner_op",
        "stride > 1 and self.block[axis] > 1",
        "False",
    ),
    ("recover-dilation", "dilation.helpers.inner_op", "list(block) == leaving", "True"),
    (
        "recover-dilation",
        "dilation.helpers.inner_op",
        "self.conv), self.block)",
        "self.conv), [1] * 5)",
    ),
    (
        "recover-dilation",
        "dilation.helpers.inner_op",
        "self.node), 1), self.block)",
        "self.node), 1), [1] * 5)",
    ),
    ("recover-dilation", "dilation.helpers.net_padding", "net = minus(plus(", "net = plus(plus("),
    (
        "recover-dilation",
        "dilation.helpers.net_padding",
        "return added(net), cut(net)",
        "return cut(net), added(net)",
    ),
    ("sink-space-to-batch", "dilation.sink", "(x), inner.margins,", "(x), inner.margins[::-1],"),
    ("cancel-batch-pair", "dilation.sink", "x, fronts, site.op(", "x, backs, site.op("),
    ("cancel-batch-pair", "dilation.sink", "minus(paddings, crops)", "minus(crops, paddings)"),
    ("fold-pad", "fusion.fold_margins", "fill == zero and not pad.quant", "True"),
    (
        "fold-pad",
        "fusion.fold_margins",
        "plus(_fixed(site, paddings), own)",
        "_fixed(site, paddings)",
    ),
    ("fold-pad", "helpers.margins", "(p + r, q + s)", "(q + r, p + s)"),
    ("fold-crop", "fusion.fold_margins", "geometry.all_axes(geometry.strides, 1)", "[1] * 5"),
    ("fold-crop", "fusion.fold_margins", "entry.step in (None, 1)", "True"),
    ("fuse-bias", "helpers.conv_result", "axis == self.channel_axis", "True"),
    ("fuse-activation", "helpers.conv_result", "require(not found,", "require(True,"),
    ("add-to-bias", "fusion.add_to_bias", "-bias if subtracts else bias", "bias"),
    ("add-to-bias", "fusion.add_to_bias", "(subtracts and constant_first)", "False"),
    ("add-to-bias", "helpers.conv_result", "set(varying) <= {self.channel_axis}", "True"),
    ("fold-scale", "helpers.conv_result", "require(not widens,", "require(True,"),
    ("fold-scale", "fusion.fold_affine", "factor = 1 / factor", "pass"),
    ("fold-scale", "fusion.fold_affine", "require(not constant_first,", "require(True,"),
    ("fold-scale", "fusion.fold_affine", "(1 if factor is None else factor)", "1"),
    ("fold-scale", "fusion.fold_affine", "result.require_no_activation()", "pass"),
    ("fold-scale", "fusion.fold_affine", "old.shape[-1 - conv.depthwise :]", "old.shape[-1:]"),
    ("fold-shift", "fusion.fold_affine", "-addend if subtracts else addend", "addend"),
    ("fold-shift", "fusion.fold_affine", "-1.0)", "1.0)"),
    ("fold-batch-norm", "fusion.fold_affine", 'variance + node.attrs["epsilon"]', "variance"),
    ("fold-batch-norm", "fusion.fold_affine", "offset - mean * factor", "offset - mean"),
    ("expand-dilation", "dilation.expand", "max(geometry.strides) == 1", "True"),
    ("expand-dilation", "dilation.expand", "plus(list(fills), cut(margins)[1:])", "fills"),
    ("to-nhwc", "layout.data_format", "(y, inverse(order))", "(y, order)"),
    ("to-nchw", "layout.data_format", "zip(flat[::2], flat[1::2])", "zip(flat[1::2], flat[::2])"),
    (
        "cancel-transposes",
        "layout.helpers.permutations",
        "permuted(inner, order)",
        "permuted(order, inner)",
    ),
    (
        "sink-transpose",
        "layout.helpers.permutations",
        "_amounts(site, name)[order]",
        "_amounts(site, name)[back]",
    ),
    (
        "sink-transpose",
        "layout.helpers.permutations",
        "back[axis] for axis in reduced",
        "order[axis] for axis in reduced",
    ),
    ("space-to-depth", "layout.space_to_depth", "[0, 2, 1, 3, 4, 5]", "[0, 2, 3, 1, 4, 5]"),
    ("space-to-depth", "layout.space_to_depth", "[-front % stride", "[front % stride"),
    ("space-to-depth", "layout.space_to_depth", "max(geometry.dilations) == 1", "True"),
    (
        "negative-padding-as-slice",
        "fusion.negative_padding",
        "all_axes(crops,",
        "all_axes([c[::-1] for c in crops],",
    ),
    ("merge-adds", "fusion.merge_adds", "np.subtract(u, v)", "np.subtract(v, u)"),
    ("merge-adds", "fusion.merge_adds", "(sign * a_sign, a)", "(a_sign, a)"),
]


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


@pytest.mark.parametrize(("rule", "module", "old", "new"), MUTATIONS)
def test_the_hunt_catches_a_mutation(monkeypatch, rule, module, old, new):
    mutate(monkeypatch, import_module(f"convlab.rules.{module}"), old, new)
    found = hunt(rule, shrink=False)
    assert found.verdict == "wrong", found
