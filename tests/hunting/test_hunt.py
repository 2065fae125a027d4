import re
import runpy
import subprocess
import sys

import numpy as np
import pytest

import convlab as cl
from convlab.gallery import EXAMPLES
from convlab.hunting import FAMILIES, hunt
from tests.pages import Page
from tests.rewriting import assert_same_values, ops

EXACT = [rule.name for rule in cl.list_rules() if rule.kind == "exact"]
EXHIBITS = [rule.name for rule in cl.list_rules() if rule.kind == "unsound"]

CELL = """
import numpy as np
import convlab as cl

def smallest(factor):
    return np.min(factor)

@cl.rule(at="Relu")
def relu_first(site):
    mul = site.producer(site.node.inputs[0])
    if mul.op != "Mul" or (factor := site.value(mul.inputs[1])) is None:
        return None
    site.require(smallest(factor) >= LEAST, "the factor is large enough")
    return site.replace(site.mul(site.relu(mul.inputs[0]), mul.inputs[1]), "They commute.")
"""


@pytest.fixture
def define(tmp_path):
    """Run a cell that defines relu-first, which is right if it demands factors of 0 or more."""

    def run_cell(least):
        path = tmp_path / f"cell{least}.py"
        path.write_text(f"LEAST = {least}\n{CELL}")
        namespace = {"__name__": "__main__"}
        exec(compile(path.read_text(), path, "exec"), namespace)
        return namespace["relu_first"]

    return run_cell


def scaled_relu(b, draw):
    return b.relu(b.mul(b.input((draw.integer(1, 9),)), draw.choice([2, 1, 0, -1, -2])))


@pytest.mark.parametrize("rule", EXACT)
def test_every_exact_rule_fires_and_has_a_clean_hunt(rule):
    found = hunt(rule, examples=80)
    assert found.verdict == "no fault found", found
    assert found.fired > 0 and found.step is None


@pytest.mark.parametrize("rule", EXHIBITS)
def test_every_exhibit_is_found_unaided_as_a_small_silent_case(rule):
    found = hunt(rule)
    assert found.verdict == "wrong"
    old, new = (cl.run(g, found.inputs)[found.tensor] for g in (found.graph, found.step.after))
    assert old.shape == new.shape and old[found.cell] != new[found.cell]
    (x,) = found.inputs.values()
    assert x.size <= 8 and set(np.abs(x).flat) <= {1, 2, 3}
    assert len(ops(found.graph)) <= 5


@pytest.mark.parametrize("rule", EXHIBITS)
def test_every_exhibit_has_a_gallery_example_on_which_only_the_values_change(rule):
    graph = next(example.graph for example in EXAMPLES.values() if rule in example.rules)
    step = cl.apply(graph, rule)
    assert step.check.verdict == "different"
    assert [step.after.type(name) for name in graph.outputs] == list(map(graph.type, graph.outputs))
    assert rule not in {step.rule for step in cl.optimize(graph).steps}


@pytest.mark.parametrize(("kernel", "front", "back"), [(7, 3, 3), (3, 1, 1)])
def test_the_assumed_padding_is_right_where_it_was_meant(kernel, front, back):
    b = cl.Builder(weights="integers")
    y = b.conv(b.pad(b.input((1, 8, 8, 3)), [(front, back)] * 2), kernel=kernel, stride=2)
    assert_same_values(b.build(y), cl.apply(b.build(y), "assume-centred-padding").after)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_a_family_is_mostly_well_typed_and_has_the_ops_that_it_claims(family):
    graphs = list(family.samples(200))
    assert len(graphs) > 140
    assert family.ops <= {node.op for graph in graphs for node in graph.nodes}


def test_an_own_rule_is_caught_with_no_family_given(define):
    found = hunt(define(-3))
    assert found.verdict == "wrong"
    assert ops(found.graph) == ["Mul", "Relu"]
    assert f"{found.tensor}{list(found.cell)} is" in found.summary


def test_an_own_family_is_shrunk_and_counted(define):
    found = hunt(define(-1), scaled_relu)
    assert found.graph.type("x").shape == (1,)
    assert found.graph.known("mul/factor") == -1
    mended = hunt(define(0), scaled_relu, examples=50)
    assert mended.verdict == "no fault found" and mended.families == ("scaled_relu",)
    assert 0 < mended.fired < mended.tried == mended.fired + mended.refused
    assert mended.refusals == {"the factor is large enough": mended.refused}


def test_a_rule_that_never_applied_does_not_look_correct(define):
    refusing = hunt(define(9), scaled_relu, examples=20)
    assert refusing.verdict == "never applied"
    assert "most often: the factor is large enough" in refusing.summary
    assert hunt(define(0), "strided-stems", examples=20).verdict == "never applied"
    with pytest.raises(cl.ConvlabError, match="no counterexample"):
        refusing.to_pytest()


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (lambda site: 1 // 0, "raised ZeroDivisionError"),
        (lambda site: site.squeeze(site.node.inputs[0], 5), "ill-typed"),
        (lambda site: site.replace(site.input((1,), name="extra"), ""), "cannot run"),
    ],
)
def test_a_rule_that_fails_is_broken(body, problem):
    found = hunt(cl.rule("failing", at="Relu")(body), scaled_relu, examples=20)
    assert found.verdict == "broken" and problem in repr(found)


def test_a_changed_shape_is_reported_if_nothing_is_silent():
    @cl.rule(at="Relu")
    def grows(site):
        return site.replace(site.pad(site.copy(site.node), [(0, 1)]), "")

    found = hunt(grows, scaled_relu, examples=20)
    assert found.verdict == "wrong" and "from float32 1 into float32 2" in found.summary


def test_a_fault_that_only_fractions_show_is_found():
    rounds = cl.rule("rounds", at="Relu")(
        lambda site: site.replace(site.op("Round", site.copy(site.node)), "")
    )
    assert hunt(rounds, scaled_relu).verdict == "wrong"


def test_the_seed_decides_which_graphs_are_tried():
    def shapes(seed):
        seen = []

        def family(b, draw):
            seen.append(draw.integers(1, 9, 3))
            return b.input(seen[-1])

        hunt("tidy", family, examples=20, seed=seed)
        return seen

    assert shapes(1) == shapes(1) != shapes(2)


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ("chain", "one of chains, branches"),
        (lambda b, draw: b.conv(b.input((1, 2, 2, 1))), "no graph that runs.*spans 3"),
    ],
)
def test_a_useless_family_is_an_error(family, message):
    with pytest.raises(cl.ConvlabError, match=message):
        hunt("fold-pad", family, examples=5)


def test_the_exported_test_fails_until_the_rule_is_mended(define, tmp_path):
    (path := tmp_path / "exported.py").write_text(hunt(define(-3), scaled_relu).to_pytest())
    with pytest.raises(AssertionError, match="Different"):
        runpy.run_path(str(path))["test_relu_first_keeps_the_result"]()
    define(0)
    runpy.run_path(str(path))["test_relu_first_keeps_the_result"]()


def test_the_exported_test_brings_its_rule_and_a_hunt_leaves_no_trace(define, tmp_path):
    code = hunt(define(-3), scaled_relu).to_pytest()
    code += "assert cl.hunt('tidy', 'chains', examples=5).tried\ntest_relu_first_keeps_the_result()"
    (folder := tmp_path / "empty").mkdir()
    run = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert run.stderr.startswith("Traceback") and "AssertionError: Different" in run.stderr
    assert not run.stdout and not list(folder.iterdir())


@pytest.mark.parametrize("suffix", [".pb", ".tflite"])
def test_the_case_can_be_saved_as_a_model(tmp_path, suffix):
    found = hunt("guess-same-padding", "chains", shrink=False)
    cl.save(found.graph, path := tmp_path / f"case{suffix}")
    loaded = cl.load(path)
    assert cl.compare(found.graph, loaded).agrees
    assert cl.apply(loaded, "guess-same-padding").check.verdict == "different"


def test_an_interrupt_keeps_the_counterexample_so_far():
    graphs = []

    def family(b, draw):
        if len(graphs) == 2:
            raise KeyboardInterrupt
        graphs.append(b)
        return b.relu(b.input((1, 8, len(graphs))))

    drop = cl.rule("drop-relu", at="Relu")(lambda site: site.replace("x", "It is wrong."))
    found = hunt(drop, family)
    assert found.verdict == "wrong" and found.interrupted and "interrupted" in found.summary
    with pytest.raises(KeyboardInterrupt):  # with nothing to keep
        hunt(drop, family)


def test_the_ceiling_of_a_clamp_is_reached_with_round_numbers():
    @cl.rule(at="Relu6")
    def drop_relu6(site):
        relu = site.producer(site.node.inputs[0])
        return site.replace(relu.output, "") if relu.op == "Relu" else None

    found = hunt(drop_relu6, lambda b, draw: b.op("Relu6", b.relu(b.input((2,)))), examples=5)
    assert found.verdict == "wrong" and found.inputs["x"][found.cell] in (9, 10, 20, 30)


def test_a_fault_that_the_ops_around_it_hide_is_shown_without_them():
    drop = cl.rule("drop", at="Abs")(lambda site: site.replace(site.node.inputs[0], ""))
    found = hunt(drop, lambda b, _: b.op("Square", b.op("Abs", b.input((3,)))), examples=5)
    assert ops(found.graph) == ["Abs"] and found.inputs["x"][found.cell] < 0
    assert cl.run(found.step.after, found.inputs)[found.tensor][found.cell] < 0


def test_an_inconclusive_check_is_counted():
    def dead(b, draw):
        return b.relu(b.mul(b.input((draw.integer(1, 3),)), 0))

    @cl.rule(at="Relu")
    def drop(site):
        return site.replace(site.producer(site.node.inputs[0]).output, "")

    found = hunt(drop, dead, examples=5)
    assert found.inconclusive == found.fired > 0 and "inconclusive" in found.summary


def test_the_card_has_one_set_of_values_with_the_constants(define):
    def family(b, draw):
        return b.relu(b.mul(b.input((1,)), [-3.0]))

    found = hunt(define(-3), family, examples=5)
    (x,), text = found.inputs["x"], Page(found._repr_html_()).text
    assert f"is {max(-3 * x, 0):zg} before and {-3 * max(x, 0):zg} after" in text
    assert "mul/factor" in text and "<1>" not in text + repr(found) and "[-3" in repr(found)
    assert "sample" not in text and "largest error" not in text


def test_the_exported_test_takes_only_the_globals_that_the_rule_reads(tmp_path):
    strays = "graph, factor, mul, node, commute = 1, 2, 3, 4, 5\nLEAST = -3\n"
    (path := tmp_path / "cell.py").write_text(strays + CELL)
    exec(compile(path.read_text(), path, "exec"), namespace := {"__name__": "__main__"})
    code = hunt(namespace["relu_first"], scaled_relu, shrink=False).to_pytest()
    assert re.findall(r"(?m)^ *(\w+) = -?\d+$", code) == ["LEAST"]
