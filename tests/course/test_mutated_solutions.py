"""Each small change to a solution is turned down, unless it is listed as computing the same."""

import ast
import copy
import warnings

import numpy as np
import pytest

import convlab as cl
from convlab.course.exercises import EXERCISES, Exercise
from convlab.course.judging import judge

OPERATORS = {
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Add, ast.Div],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.FloorDiv: [ast.Div, ast.Mod],
    ast.Mod: [ast.FloorDiv],
}
FUNCTIONS = {"all": "any", "sum": "max", "round": "floor", "sqrt": "abs", "correlate": "convolve"}
NEVER = "False", "0 is None", "1 is None", "2 is None"

# For each exercise, the changes that alter nothing on any input that its lesson allows.
SAME = {
    "interleave": ["merged = phases.T.reshape(-2)"],
    "fold_input_shift": ["return np.asarray(bias + (w * shift[:, None]).sum(axis=(1, 0)))"],
    "converted_output": [
        "return np.array([padded[start:start + total + 2:rate] @ w for start in starts])"
    ],
    "guess_is_right": ["return true_padding in ((total // 2, total - total // 2), (0, 0))"],
    "label_agreement": ["return np.mean(ours.argmax(1) == theirs.argmax(1))"],
    "merge_pads": [
        "first, second = (site.value(site.node.inputs[1]), site.value(inner.inputs[1]))",
        # The lesson promises constant amounts.
        *(f"if {test} or second is None:" for test in NEVER),
        *(f"if first is None or {test}:" for test in NEVER),
    ],
    "pad_last": ["pad, op = (site.producer(site.node.inputs[-1]), site.node.op)"],
}


def variants(node):
    """Expressions that a learner might write in place of this one."""
    match node:
        case ast.BinOp(left, operator, right):
            yield from (ast.BinOp(left, op(), right) for op in OPERATORS.get(type(operator), ()))
            yield from (left, right)
        case ast.UnaryOp(_, operand):
            yield operand
        case ast.Constant(int(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Compare():
            yield from (ast.Constant(True), ast.Constant(False))
        case ast.Tuple(parts, ast.Load()) | ast.List(parts, ast.Load()):
            if not isinstance(getattr(parts[0], "value", None), str):  # names have no order
                yield ast.Tuple(parts[::-1])
            yield from (ast.Tuple(parts[:at] + parts[at + 1 :]) for at in range(len(parts)))
        case ast.Name(name, ast.Load()) if name in FUNCTIONS:
            yield ast.Name(FUNCTIONS[name])
        case ast.Attribute(owner, name) if name in FUNCTIONS:
            yield ast.Attribute(owner, FUNCTIONS[name])
        case ast.Name(_, ast.Load()) | ast.Subscript(ctx=ast.Load()):
            yield from (ast.Constant(0), ast.Constant(1), ast.Constant(2))
        case ast.Call(ast.Attribute(_, "array" | "asarray")):
            pass  # a list will do as an answer
        case ast.Call(_, [first, *_]):
            yield first


class Replacing(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        return self.new if node is self.old else self.generic_visit(node)


def mutants(source):
    """Each mutant's changed line, with its source."""
    lines = set(ast.unparse(original := ast.parse(source)).splitlines())
    wording = {
        id(n)
        for f in ast.walk(original)
        if isinstance(f, ast.JoinedStr | ast.Raise)
        for n in ast.walk(f)
    }
    for at, node in enumerate(ast.walk(original)):
        for new in variants(node) if id(node) not in wording else ():
            tree = copy.deepcopy(original)
            mutated = ast.unparse(Replacing(list(ast.walk(tree))[at], new).visit(tree))
            for line in set(mutated.splitlines()) - lines:
                yield line.strip(), mutated


@pytest.mark.parametrize("name", EXERCISES)
def test_every_mutant_that_differs_is_turned_down(monkeypatch, name):
    task, accepted = EXERCISES[name], set()
    monkeypatch.setattr(Exercise, "cases", task.cases)  # drawn once
    changed = dict(mutants(task.source))
    for line, source in changed.items():
        with warnings.catch_warnings(action="ignore"):
            exec(source, namespace := {"np": np, "cl": cl})
            if judge(task, namespace[name]).verdict == "right":
                accepted.add(line)
    assert len(changed) > 3 and accepted == set(SAME.get(name, ()))
