"""A user's own picture or signal through a model, and the receptive field of a clicked cell."""

import base64
import io
import wave
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import expect

import convlab as cl
from tests.models_to_map import gridded_network

IMPORT = f"import sys; sys.path.append({str(Path(__file__).parents[2])!r})\n"
IMPORT += "from tests.models_to_map import gridded_network, wavenet\n"


def with_file(notebook, model, file):
    bench = notebook.bench(1, f"{IMPORT}bench = explore({model})\nbench").tab("Feature maps")
    with bench.click("Your picture or signal…").root.page.expect_file_chooser() as chooser:
        bench.click("Upload…")
    chooser.value.set_files(file)
    expect(bench.find(".cl-notice-panel")).to_contain_text(f"{file.name} is read as")
    return bench.settled()


def click_at(bench, down, across):
    picture = bench.root.get_by_label("The feature map", exact=True)
    box = picture.bounding_box()
    picture.click(position={"x": across * box["width"], "y": down * box["height"]})
    bench.settled()


def test_a_picture_goes_through_the_model_and_a_cell_shows_its_field(notebook, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 48, 3), "uint8")
    Image.fromarray(pixels).save(tmp_path / "my photo.PNG")
    bench = with_file(notebook, "gridded_network()", tmp_path / "my photo.PNG")
    click_at(bench, 9.5 / 20, 6.5 / 24)
    for key in ("ArrowRight", "ArrowRight", "ArrowDown"):
        notebook.page.keyboard.press(key)
        bench.settled()
    bench.click("Later channels").click("channel 27")
    said = bench.find(".cl-reads")
    expect(said).to_contain_text("resized[0, 10, 8, 27] = ")

    graph, x = gridded_network(), pixels[None] / np.float32(255)

    def result(x):
        return cl.run(graph, {"x": x})["resized"][0, 10, 8, 27]

    def shown():
        return float(said.inner_text().split(" = ")[1].split(". ")[0].replace("−", "-"))

    assert np.isclose(shown(), result(x), atol=1e-5)
    moves = np.zeros((40, 48), bool)
    for row, column in np.ndindex(moves.shape):
        changed = x.copy()
        changed[0, row, column] = np.nan
        moves[row, column] = np.isnan(result(changed))
    veil = bench.root.get_by_label("The field on x").locator(".cl-veil").get_attribute("href")
    drawn = np.asarray(Image.open(io.BytesIO(base64.b64decode(veil.partition(",")[2]))))
    np.testing.assert_array_equal(drawn[..., 0] > 0, moves)
    expect(said).to_contain_text(
        "144 of 1,920 pixels, in rows 8 to 35 and columns 4 to 31, with gaps"
    )

    bench.choose("image scale", "-1..1")
    assert np.isclose(shown(), result(2 * x - 1), atol=1e-5)

    bench.find(".cl-pane [data-node=pool]").click()
    expect(said).to_contain_text("pool[0, 5, 4, 3]")
    expect(said).to_contain_text(
        "16 of 1,920 pixels, in rows 20 to 23 and columns 16 to 19, with no"
    )
    expect(bench.find(".cl-gallery button")).to_have_count(4)
    expect(bench.find(".cl-inspector")).to_have_count(0)


def test_a_recording_goes_through_a_wavenet(notebook, tmp_path):
    with wave.open(str(tmp_path / "tone.wav"), "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes((8000 * np.sin(np.arange(6000) / 40)).astype("<i2").tobytes())
    bench = with_file(notebook, "wavenet()", tmp_path / "tone.wav")
    bench.root.get_by_role("slider", name="Place in the model").press("End")
    bench.settled().type("step", 3500)
    expect(bench.find(".cl-reads")).to_contain_text("3,070 of 4,000 steps, in steps 431 to 3,500")
    whole = bench.root.get_by_label("The field on x")
    frame, band = whole.bounding_box(), whole.locator(".cl-field").bounding_box()
    assert abs(band["width"] / frame["width"] - 3070 / 4000) < 0.01
    assert abs((band["x"] - frame["x"]) / frame["width"] - 431 / 4000) < 0.01
    click_at(bench, 0.5, 0.25)
    expect(bench.find(".cl-reads")).to_contain_text("in steps 0 to ")


def test_a_nodes_card_leads_to_its_feature_maps(notebook):
    bench = notebook.bench(1, "explore('classic-5')")
    bench.find(".cl-pane [data-node=space_to_batch]").click()
    bench.settled().click("Feature maps…")
    expect(bench.find(".cl-reads")).to_contain_text("space_to_batch[0, 2, 2, 0]")
