import itertools
from dataclasses import replace

import numpy as np
import pytest

import convlab as cl
from convlab.core.fingerprint import fingerprint
from convlab_widgets.chain_editor.chain import Chain
from convlab_widgets.chain_editor.fixes import fixes
from convlab_widgets.chain_editor.layers import KINDS, Layer
from convlab_widgets.chain_editor.reading import read_chain


def chain_of(*kinds, rank=2):
    chain = Chain().changed(0, "rank", f"{rank}-D")
    for kind in kinds:
        chain = chain.added(kind)
    return chain


PLAIN = ("space_to_batch", "conv", "batch_to_space")


@pytest.mark.parametrize(
    ("mode", "rank", "block", "size"),
    list(itertools.product(["SAME", "VALID", "causal"], [1, 2, 3], [2, 3], [7, 8])),
)
def test_paddings_and_crops_follow_the_mode(mode, rank, block, size):
    chain = chain_of(*PLAIN, rank=rank).changed(0, "size", (size,))
    graph = chain.changed(1, "block", (block,)).changed(1, "mode", mode).built.graph
    x = np.random.default_rng(0).integers(-3, 4, (1, *[size] * rank, 1)).astype("float32")
    weights = graph.known("conv/filter").reshape((3,) * rank)
    amounts = {"SAME": (block, block), "VALID": (0, 0), "causal": (2 * block, 0)}[mode]
    padded = np.pad(x[0, ..., 0], [amounts] * rank)
    length = len(padded) - 2 * block
    expected = sum(
        weights[tap] * padded[tuple(slice(t * block, t * block + length) for t in tap)]
        for tap in np.ndindex(weights.shape)
    )
    np.testing.assert_array_equal(cl.run(graph, {"x": x})["y"][0, ..., 0], expected)


def test_the_pair_follows_through_expand_dims_and_a_pad():
    kinds = ("space_to_batch", "expand_dims", "conv", "squeeze", "pad", "batch_to_space")
    built = chain_of(*kinds, rank=1).built
    assert built.stages[3].layer["kernel"] == (1, 3)
    assert built.stages[-1].layer.pairs == [(0, 2)]
    assert built.stages[-1].shape == (1, 6, 1)


def test_unlocking_keeps_the_amounts_and_ends_the_following():
    chain = chain_of(*PLAIN).changed(0, "size", (5,))
    unlocked = chain.lock_toggled(1)
    assert fingerprint(unlocked.built.graph) == fingerprint(chain.built.graph)
    larger = unlocked.changed(0, "size", (7,))
    assert larger.built.stages[1].layer.pairs == [(2, 3), (2, 3)]
    assert (
        larger.changed(0, "size", (6,)).lock_toggled(1).built.stages[1].layer.pairs == [(2, 2)] * 2
    )


@pytest.mark.parametrize(
    ("edit", "broken", "words", "nearest"),
    [
        ((1, "back", 3, 0), 1, "6 + paddings 2 + 3 is 11", (2, 2)),
        ((2, "kernel", 9, 1), 2, "spans 9 cells, but there are 5", (3, 5)),
        ((2, "stride", 0, 0), 2, "stride from 1 to 16, found 0", (1, 1)),
        ((0, "size", 10**9, 1), 0, "size from 1 to 512", (6, 512)),
        ((0, "size", 7, 0), 1, "not a multiple of 2", (6, 6)),
    ],
)
def test_an_invalid_number_is_named_kept_and_mended(edit, broken, words, nearest):
    chain = chain_of(*PLAIN).lock_toggled(1).changed(*edit)
    place, name, typed, axis = edit
    assert (chain.built.broken, chain.layers[place][name][axis]) == (broken, typed)
    assert words in chain.built.problem
    offered = fixes(chain, (place, name))
    assert offered[0] == (place, name, nearest)
    assert all(chain.changed(*fix).built.broken is None for fix in offered)


def test_no_order_of_layers_raises():
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(60):
        kinds = rng.choice(list(KINDS)[1:], rng.integers(1, 7)).tolist()
        chain = chain_of(*kinds, rank=int(rng.integers(1, 4))).moved(1, len(kinds))
        outcomes.add(chain.built.broken is None)
        assert len(chain.built.stages) == len(kinds) + 1
        assert cl.run(chain.built.graph)
    assert outcomes == {True, False}


def test_a_chain_too_large_to_hold_is_a_problem_and_no_allocation():
    chain = chain_of("bias_add", rank=3).changed(0, "size", (512,)).changed(0, "channels", 64)
    assert "limit" in chain.built.problem


def test_the_input_stays_first():
    chain = chain_of("conv")
    assert chain.removed(0) == chain.moved(1, 0) == chain
    assert chain.removed(1).layers == chain.layers[:1]


def test_settings_survive_a_change_of_rank():
    chain = chain_of("conv").changed(1, "kernel", 2, axis=1)
    there_and_back = chain.changed(0, "rank", "1-D").changed(0, "rank", "2-D")
    assert there_and_back.built.stages[1].layer["kernel"] == (3, 2)


@pytest.mark.parametrize("name", [f"classic-{n}" for n in range(1, 6)] + ["causal", "visible-pad"])
def test_an_example_reads_back_as_the_same_graph(name):
    graph = cl.example(name)
    assert fingerprint(read_chain(graph).built.graph) == fingerprint(graph)


def test_reading_finds_the_mode_and_refuses_what_is_no_chain():
    opening = read_chain(cl.example("causal")).layers[1]
    assert (opening["mode"], opening.unlocked) == ("causal", False)
    assert read_chain(cl.example("visible-pad")).layers[-2].unlocked
    assert read_chain(cl.example("gated")) is None


def test_weights_are_of_the_chosen_kind():
    chain = replace(Chain((Layer("input"), Layer("conv"))), weights="ramp")
    assert chain.built.graph.known("conv/filter").ravel().tolist() == list(range(1, 10))


def test_weights_stay_through_edits_that_keep_their_shape():
    graph = cl.example("classic-5")
    chain = read_chain(graph).changed(0, "size", (8,)).added("mul").moved(5, 1)
    mended = chain.changed(0, "size", (0,)).changed(0, "size", (7,)).removed(1)
    for edited, name in itertools.product((chain, mended), ("conv/filter", "bias_add/bias")):
        assert np.array_equal(edited.built.graph.known(name), graph.known(name))
    assert mended.changed(2, "kernel", (2,)).built.graph.known("conv/filter").shape == (2, 2, 1, 1)
    redrawn = mended.with_new_weights("random").built.graph.known("conv/filter")
    assert not np.array_equal(redrawn, graph.known("conv/filter"))


def test_drawn_weights_stay_when_an_earlier_layer_goes():
    chain = chain_of("mul", "conv", "conv")
    first, second = (chain.built.graph.known(f"conv/{name}") for name in ("filter", "filter_1"))
    assert not np.array_equal(first, second)
    assert np.array_equal(chain.removed(1).built.graph.known("conv/filter"), first)


def test_weights_of_another_type_make_no_editable_chain():
    b = cl.Builder()
    assert read_chain(b.build(b.conv(b.input((1, 4, 4, 1), "float16")))) is None


def test_a_transposed_convolution_is_built_and_read_back():
    graph = Chain((Layer("input"),)).added("transposed").built.graph
    assert graph.type(graph.outputs[0]).shape == (1, 12, 12, 1)
    assert [layer.kind for layer in read_chain(cl.example("sub-pixel")).layers][1:] == [
        "transposed"
    ]
