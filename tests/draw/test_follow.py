import itertools

import numpy as np
import pytest

import convlab as cl
from convlab.cells import Cell
from convlab.draw.follow import picture
from convlab.draw.sums import sums
from convlab.draw.trail import Trail
from convlab_widgets.chain_editor.chain import Chain
from tests.pages import Page


def trail(graph, *index):
    return Trail(graph, Cell(graph.outputs[0], index), cl.run(graph, keep_all=True))


def lit(sheet, padding=False):
    return {at for at, tile in sheet.tiles.items() if tile.lit and tile.padding == padding}


def test_a_solid_window_on_one_phase_is_a_dilated_one_on_the_input():
    graph = cl.example("classic-5")
    chain, recovered = (trail(g, 0, 1, 2, 0) for g in (graph, cl.optimize(graph).graph))
    for side in (chain, recovered):
        assert lit(side.sheets["x"]) == {(0, r, c, 0) for r in (1, 3) for c in (0, 2, 4)}
        assert lit(side.sheets["x"], padding=True) == {(0, -1, c, 0) for c in (0, 2, 4)}
    phases = chain.sheets["space_to_batch"]
    assert len(phases.corners) == 4
    window = lit(phases) | lit(phases, padding=True)
    assert window == {(2, r, c, 0) for r in range(3) for c in (1, 2, 3)}
    assert {tile.phase for tile in chain.sheets["x"].tiles.values() if tile.lit} == {2}
    assert sum(tile.cropped for tile in chain.sheets["conv"].tiles.values()) == 36 - 25


@pytest.mark.parametrize(
    "name", ["classic-1", "classic-4", "causal", "gated", "depthwise", "dilated"]
)
def test_the_links_that_hovering_follows_reach_just_the_cells_that_take_part(name):
    graph = cl.example(name)
    rank = len(graph.type("y").shape)
    # The links come from a picture that is pinned elsewhere, as they do under the pointer.
    cells = Page(picture(("", trail(graph, *[0] * rank)))).having("cl-cell")
    by_id = {cell.attrs["data-id"]: cell for cell in cells}
    hovered = [0, *[3] * (rank - 2), 0]
    reached = [cell for cell in cells if cell.attrs.get("data-cell") == str(hovered)]
    for cell in reached:
        reached += [by_id[key] for key in cell.attrs.get("data-from", "").split()]
    pinned = Page(picture(("", trail(graph, *hovered)))).having("cl-cell", "lit")
    assert {c.attrs["data-id"] for c in reached} == {c.attrs["data-id"] for c in pinned}


@pytest.mark.parametrize(
    ("shape", "block"), [((1, 8, 8, 1), 4), ((2, 7, 6, 1), 4), ((1, 6, 6, 6, 1), 2)]
)
def test_the_links_reach_the_input_through_phases_that_are_not_drawn(shape, block):
    graph = Chain.classic(shape).changed(1, "block", (block,)).built.graph
    found = trail(graph, shape[0] - 1, *[2] * (len(shape) - 2), 0)
    assert found.whole and found.sheets["space_to_batch"].undrawn
    for at in found.sheets["y"].tiles:
        reached = [Cell("y", at)]
        for cell in reached:
            reached += found.sheets[cell.tensor].tiles[cell.at].sources
        drawn = {cell.at for cell in reached if cell.tensor == "x"}
        inside = {cell for cell in drawn if all(0 <= i < n for i, n in zip(cell, shape))}
        taps = [[i for i in (c - block, c, c + block) if 0 <= i < n] for c, n in zip(at, shape)]
        assert inside == set(itertools.product([at[0]], *taps[1:-1], [0]))


def test_a_cell_that_reads_only_padding_still_has_every_stage():
    found = trail(cl.example("visible-pad"), 0, 7, 0)
    assert "x" in found.sheets
    assert not lit(found.sheets["x"])


def test_long_names_are_shortened_in_the_sum():
    b = cl.Builder()
    y = b.conv(b.input((1, 4, 4, 1), name="model/block/input"), kernel=2, name="model/block/conv")
    text = Page(sums(trail(b.build(y), 0, 1, 2, 0).taps)).text
    assert text.startswith("y[0,1,2,0] = x[0,1,2,0]·w[0,0,0,0] + x[0,1,3,0]·w[0,1,0,0]")


def test_cells_that_only_one_side_reads_are_ringed():
    graph = cl.example("causal")
    wrong = cl.apply(graph, "tflite-recover-dilation").after
    right = cl.optimize(graph).graph
    rings = [
        len(Page(picture(("", trail(graph, 0, 4, 0)), ("", trail(other, 0, 4, 0)))).having("odd"))
        for other in (right, wrong)
    ]
    assert rings == [0, 2]


def test_a_large_tensor_shows_a_window_around_the_cells_that_take_part():
    b = cl.Builder()
    y = b.conv(b.space_to_batch(b.input((1, 120, 120, 16)), 12, [(12, 12)] * 2))
    found = trail(b.build(b.batch_to_space(y, 12)), 0, 60, 61, 0)
    assert not found.whole
    assert np.unique([at[2] for at in lit(found.sheets["x"])]).tolist() == [49, 61, 73]
    assert found.sheets["x"].hidden == 15
    assert found.sheets["x"].window == [range(46, 75), range(47, 76)]
    assert len(Page(picture(("", found))).having("cl-cell")) < 120 * 120 / 10


def test_the_padding_of_a_quantized_tensor_is_its_zero_point():
    tiles = trail(cl.example("int8-conv"), 0, 3, 3, 0).sheets["x"].tiles.values()
    assert {tile.value for tile in tiles if tile.padding} == {-10}


def test_taps_show_their_picture_as_far_as_they_were_followed():
    graph = cl.example("classic-5")
    whole, near = (
        Page(cl.taps(graph, "y", (0, 2, 2, 0), stop=stop)._repr_html_()).having("cl-trails")[0].text
        for stop in ((), ["conv"])
    )
    assert "SpaceToBatchND" in whole
    assert "Conv2D" in near and "SpaceToBatchND" not in near


def test_a_longer_signal_keeps_its_numbers_and_the_page_width():
    graph = Chain.classic((1, 30, 1)).built.graph
    sides = [("", trail(g, 0, 15, 0)) for g in (graph, cl.optimize(graph).graph)]
    page = Page(picture(*sides))
    assert all(cell.text for cell in page.having("cl-cell"))
    assert float(page.having("cl-trails")[0].attrs["width"]) < 960
