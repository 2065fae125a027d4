import io
import itertools
import sys

import numpy as np
import pytest

import convlab as cl
from convlab.hunting import Hunt
from convlab.hunting.choices import Family
from convlab.hunting.enumeration import every_graph
from convlab.hunting.sweeping import one_axis_chains
from convlab.support import progress
from tests.pages import Page

CONVERTER = "tflite-recover-dilation"
NARROW = {"pad_front": range(5), "pad_back": range(5), "crop_front": [0, 1], "crop_back": 0}
NARROW |= {"kernel": [2, 3], "block": 2, "length": [6, 7]}


def slide(x, w, stride=1, rate=1):
    starts = range(0, len(x) - (len(w) - 1) * rate, stride)
    return [sum(x[start + k * rate] * tap for k, tap in enumerate(w)) for start in starts]


def by_loops(pad_front, pad_back, crop_front, crop_back, kernel, block, stride, length):
    """The converter's outcome on a chain, or None if there is no such chain."""
    x, w = [3**n for n in range(length)], [10**6, 1, 10**12][:kernel]
    padded = [0] * pad_front + x + [0] * pad_back
    phases = [slide(padded[phase::block], w, stride) for phase in range(block)]
    merged = [cell for cells in zip(*phases) for cell in cells]
    chain = merged[crop_front : max(len(merged) - crop_back, 0)]
    if len(padded) % block or not chain:
        return None
    total = max((-(-length // stride) - 1) * stride + (kernel - 1) * block + 1 - length, 0)
    total *= (pad_front, pad_back) != (crop_front, crop_back)
    guess = slide([0] * (total // 2) + x + [0] * (total - total // 2), w, stride, block)
    if not guess:
        return "refused"
    return (
        "right" if guess == chain else f"wrong {'values' if len(guess) == len(chain) else 'shape'}"
    )


@pytest.fixture(scope="module")
def found():
    return cl.sweep(CONVERTER, **NARROW)


def scaled(b, draw):
    factor = draw.integer(-2, 2, "factor")
    return b.relu(b.mul(b.input((draw.choice([1, 1, 3], "size"),)), factor))


def relu_first(least):
    @cl.rule(at="Relu")
    def relu_first(site):
        x, factor = site.producer(site.node.inputs[0]).inputs
        site.require(site.value(factor) >= least, "the factor is large enough")
        return site.replace(site.mul(site.relu(x), factor), "They commute.")

    return relu_first


def test_every_outcome_is_what_plain_loops_give(found):
    names = [*NARROW, "stride"]
    grid = itertools.product(*(np.ravel(values).tolist() for values in NARROW.values()), [1, 2])
    expected = {at: outcome for at in grid if (outcome := by_loops(**dict(zip(names, at))))}
    assert {tuple(map(c.parameters.get, names)): c.outcome for c in found.cases} == expected
    outcomes = list(expected.values())
    assert {"right", "wrong values", "wrong shape"} <= set(outcomes)
    assert (found.tried, found.right) == (len(outcomes), outcomes.count("right"))
    assert found.wrong == sum(outcome.startswith("wrong") for outcome in outcomes)


def test_the_default_bounds_hold_over_ten_thousand_chains():
    class Unbuilt(Family):
        def built(self, builder, draw):
            try:
                one_axis_chains(None, draw)
            except AttributeError:  # it has drawn all, and turned to the builder
                return by_loops(**draw.parameters)

    assert sum(bool(chain) for _, chain in every_graph(Unbuilt("", None), {})) == 10_216


def test_the_sound_rule_is_right_or_refuses():
    sound = cl.sweep("recover-dilation", **NARROW | {"kernel": 3, "length": 6})
    assert not sound.wrong and sound.right == sound.tried - sound.refused > 10
    assert {case.parameters["stride"] for case in sound.cases if case.outcome == "refused"} == {2}
    assert isinstance(sound.case(stride=1), cl.Step) and sound.case(stride=2).refusals


def test_an_own_family_is_counted_once_for_each_graph():
    own = cl.sweep(relu_first(-1), scaled)
    assert (own.tried, own.right, own.refused, own.wrong) == (10, 4, 2, 2)
    assert own.inconclusive == 2  # a factor of 0 hides all
    assert cl.sweep(relu_first(-1), scaled, factor=np.arange(-1, 1), size=2).tried == 2


def test_choices_may_depend_on_each_other_and_have_no_name():
    def nested(b, draw):
        y = b.mul(b.input((2,)), 1)
        for _ in range(draw.integer(0, 2)):
            y = b.mul(y, -1 if draw.flag(6) else 2)
        return b.relu(y)

    own = cl.sweep(relu_first(-9), nested)
    assert (own.tried, own.wrong) == (7, 3) and own.labels["choice_3"] == ["False", "True", ""]
    assert Page(own._repr_html_()).having("cl-none")


@pytest.mark.parametrize(
    ("body", "outcome", "words"),
    [
        (lambda site: 1 // 0, "broken", "wrong on 10"),
        (lambda site: None, "refused", "never applied"),
        (
            lambda site: site.replace(site.pad(site.copy(site.node), [(0, 1)]), ""),
            "wrong shape",
            "",
        ),
    ],
)
def test_other_outcomes(body, outcome, words):
    own = cl.sweep(cl.rule("own", at="Relu")(body), scaled)
    assert {case.outcome for case in own.cases} == {outcome} and words in own.summary
    assert Page(own.case()._repr_html_()).is_inert()


def test_the_map_starts_where_the_guess_shows(found):
    page = Page(found._repr_html_())
    places = {e.attrs["title"].partition(":")[0]: e.text for e in page.having("cl-place")}
    assert "kernel 3, stride 1, crop_front 0" in page.text and page.is_inert()
    signs = {(f, b): places[f"pad_front {f}, pad_back {b}"] for f in range(5) for b in range(5)}
    assert {at for at, sign in signs.items() if sign == "✓"} == {(0, 0), (2, 2)}
    assert {at for at, sign in signs.items() if sign == "≠"} == {(0, 4), (1, 3), (3, 1), (4, 0)}


def test_a_map_takes_any_two_parameters_and_a_case_is_a_counterexample(found):
    page = Page(found.map("stride", "kernel", length=6)._repr_html_())
    assert "graphs with length 6" in page.text
    assert sum(e.attrs["title"].startswith("stride") for e in page.having("cl-place")) == 4
    case = found.case(pad_front=4, pad_back=0, kernel=3)
    old, new = (cl.run(graph, case.inputs)["y"] for graph in (case.graph, case.step.after))
    assert isinstance(case, Hunt) and old[case.cell] != new[case.cell]


def test_names_and_values_stay_text_and_one_graph_is_a_map_too():
    def odd(b, draw):
        draw.choice(["<img src=x>", "<b>"], "<script>")
        return b.relu(b.mul(b.input((1,)), 2))

    for ranges in ({}, {"<script>": "one"}):
        page = Page(cl.sweep(relu_first(0), odd, **ranges)._repr_html_())
        assert page.is_inert() and len(page.having("cl-place")) == 2 - len(ranges)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: cl.sweep(CONVERTER, kernal=3), "among pad_front.*'kernal'"),
        (lambda _: cl.sweep(CONVERTER, "chains"), "let `hunt` sample it"),
        (lambda _: cl.sweep(CONVERTER, length=range(10**9)), "narrow it"),
        (lambda _: cl.sweep(CONVERTER, **NARROW | {"block": 2.5}), "whole numbers"),
        (lambda _: cl.sweep(CONVERTER, pad_front=[]), "one value for pad_front"),
        (lambda found: found.map("kernel", "kernel"), "two different"),
        (lambda found: found.map("kernel", "rate"), "found 'rate'"),
        (lambda found: found.case(kernel=9), "no graph has kernel = 9"),
    ],
)
def test_a_bad_request_is_an_error(found, call, message):
    with pytest.raises(cl.ConvlabError, match=message):
        call(found)


def test_an_interrupt_keeps_the_graphs_so_far():
    @cl.rule(at="Relu")
    def impatient(site):
        if site.value("mul/factor") == 0:
            raise KeyboardInterrupt

    own = cl.sweep(impatient, scaled)
    assert own.tried == 4 and own.interrupted and "interrupted" in own.summary


@pytest.mark.parametrize("search", [cl.hunt, cl.sweep])
@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_on_a_terminal_only_and_is_wiped(monkeypatch, search, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    search(relu_first(0), scaled)
    *lines, last = stream.getvalue().split("\r")
    assert not last and bool(lines) == terminal
    assert not terminal or ("graphs so far" in lines[0] and lines[-1] == " " * len(lines[-2]))
