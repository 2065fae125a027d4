"""The full window on a projector of 1280×720, and Play."""

import pytest
from playwright.sync_api import expect

SMALLEST_TYPE = """root => Math.min(...[...root.querySelectorAll(".cl-cell.lit text")].map(
  (text) => text.getAttribute("font-size") * text.getScreenCTM().a))"""
# Each lit cell of a stage, at a time in its flight: how far it is from its source and its place.
DISTANCES = """(stage, share) => [...stage.querySelectorAll(".lit")].map((cell) => {
  const flight = cell.getAnimations().find((a) => a.effect.getKeyframes()[0].transform);
  const { delay, duration } = flight.effect.getTiming();
  const at = (time) => ((flight.currentTime = time), cell.firstChild.getBoundingClientRect());
  const source = stage.ownerSVGElement.querySelector(`[data-id="${cell.dataset.from}"] rect`);
  const [now, end] = [at(delay + share * duration), at(delay + duration - 1)];
  return [source.getBoundingClientRect(), end].map(({x, y}) => Math.hypot(x - now.x, y - now.y));
})"""
ANIMATED = """picture => picture.getAnimations({ subtree: true }).flatMap(
  (animation) => animation.effect.getKeyframes().flatMap(Object.keys))"""


@pytest.fixture
def projector(notebook):
    usual = notebook.page.viewport_size
    notebook.page.set_viewport_size({"width": 1280, "height": 720})
    yield notebook
    notebook.page.set_viewport_size(usual)


def fast_forward(bench):
    bench.root.evaluate("r => r.getAnimations({subtree: true}).forEach(a => a.playbackRate = 30)")


@pytest.mark.firefox
def test_chain_rewrite_and_sum_are_legible_together_in_the_full_window(projector):
    bench = projector.bench(1, "explore()").tab("Follow a cell").click("Full window")
    assert bench.root.bounding_box() == {"x": 0, "y": 0, "width": 1280, "height": 720}
    for example in ("classic-1", "classic-4", "causal", "classic-5"):
        bench.choose("Start from", example)
        expect(bench.find(".cl-trails .cl-heading")).to_have_text(["The chain", "Rewritten"])
        for part in bench.find(".cl-trails, .cl-sum").all():
            expect(part).to_be_in_viewport(ratio=0.999)
        assert bench.root.evaluate(SMALLEST_TYPE) >= 9
    bench.find(".cl-trails [data-pick='[0, 0, 1, 0]']").first.click()
    expect(bench.find(".cl-footer-panel")).to_contain_text("y[0, 0, 1, 0]")

    bench.click("Step").root.page.keyboard.press("Escape")
    expect(bench.root.get_by_role("button", name="Full window", exact=True)).to_be_focused()
    assert bench.root.bounding_box()["width"] < 1000


def test_the_cell_picture_alone_has_a_full_window_too(projector):
    bench = projector.bench(1, "from convlab_widgets import follow_cell\nfollow_cell('classic-5')")
    expect(bench.click("Full window").find(".cl-sum").last).to_be_in_viewport(ratio=1)
    assert bench.click("Leave full window").root.bounding_box()["width"] < 1000


@pytest.mark.firefox
def test_play_moves_the_cells_into_their_phases_and_back(notebook):
    bench = notebook.bench(1, "explore()").tab("Follow a cell")
    picture = bench.find(".cl-follow")
    before = picture.inner_html()
    bench.root.evaluate("r => [0, 1].forEach(() => r.querySelector('[data-play]').click())")
    expect(picture).to_have_attribute("data-film", "paused")
    for op in ("SpaceToBatchND", "BatchToSpaceND"):
        stage = bench.find(f"[data-stage*={op}]")
        start, midway = (stage.evaluate(DISTANCES, share) for share in (0, 0.5))
        assert start and all(source < 1 and place > 50 for source, place in start)
        assert all(source > 25 and place > 25 for source, place in midway)
    expect(bench.find("[data-stage^='The chain: Conv2D'] .cl-copy")).to_have_count(9 + 9)

    expect(bench.click("Play").find(".cl-narration")).to_contain_text("SpaceToBatchND pads")
    expect(bench.root.get_by_role("button", name="Pause")).to_be_visible()
    fast_forward(bench)
    expect(bench.root.get_by_role("button", name="Play")).to_be_visible()
    expect(bench.find(".cl-narration")).to_be_hidden()
    assert picture.inner_html() == before


def test_with_reduced_motion_the_stages_appear_in_turn_and_nothing_moves(notebook):
    notebook.page.emulate_media(reduced_motion="reduce")
    try:
        bench = notebook.bench(1, "explore()").tab("Follow a cell").click("Play").click("Pause")
        animated = set(bench.find(".cl-follow").evaluate(ANIMATED))
        assert "opacity" in animated and "transform" not in animated
        last = bench.find("[data-stage]").last
        expect(last).to_have_css("opacity", "0")
        fast_forward(bench.click("Play"))
        expect(last).to_have_css("opacity", "1")
        expect(bench.find(".cl-copy")).to_have_count(0)
    finally:
        notebook.page.emulate_media(reduced_motion="no-preference")
