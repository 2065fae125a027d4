"""A quantized model on a data set: its figures, the thresholds, and each way to ask."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import convlab as cl
from convlab.cli import main
from convlab.core.fingerprint import fingerprint
from convlab.draw.accuracy import layer_plot
from convlab.draw.grids import NEGATIVE
from tests.check.faults import built, grid
from tests.litert import litert_outputs
from tests.quantizing import pair

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 6, 6, 3), "uint8")
DATA = PIXELS * np.float32(2 / 255) - 1


def classifier(b, x):
    """A label for each cell."""
    y = b.relu(b.conv(x, filters=8, name="first"))
    return b.op("Softmax", b.mul(b.conv(y, kernel=1, filters=4), 4), name="y")


FLOATS = built(classifier, (1, 6, 6, 3))
GOOD, CLIPPING = (cl.quantize(FLOATS, DATA * factor).graph for factor in (1, 1 / 8))


@pytest.fixture
def diff(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, graph in {"float": FLOATS, "good": GOOD, "clipping": CLIPPING}.items():
        cl.save(graph, f"{name}.tflite")
    np.save("set.npy", DATA)

    def run(variant, *options):
        status = main(["diff", "float.tflite", f"{variant}.tflite", *options])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in options else out + err

    return run


@pytest.mark.parametrize(("variant", "status"), [("good", 0), ("clipping", 1)])
def test_the_figures_are_those_of_literts_outputs(diff, tmp_path, variant, status):
    ours, theirs = (
        np.array([litert_outputs(file.read_bytes(), [x[None]])[0] for x in DATA], "float64")
        for file in (tmp_path / "float.tflite", tmp_path / f"{variant}.tflite")
    )
    found, report = diff(variant, "--data=set.npy", "--json")
    (output,) = report["accuracy"]["outputs"]
    noise, cells = np.square(ours - theirs), (0, 1, 2, 3)
    assert found == status
    assert output["labels"] == pytest.approx(np.mean(ours.argmax(-1) == theirs.argmax(-1)))
    assert output["snr"] == pytest.approx(10 * np.log10(np.sum(ours**2) / noise.sum()), abs=0.01)
    by_channel = 10 * np.log10(ours.var(cells) / noise.mean(cells))
    assert output["channel_snr"] == pytest.approx(by_channel, abs=0.01)
    assert [len(layer["alone"]["channel_snr"]) for layer in report["accuracy"]["layers"]][:2] == [
        3,
        8,
    ]


def test_the_report_names_the_layer_and_the_cause_and_draws_them(diff, tmp_path):
    status, text = diff("clipping", "--data=set.npy", "--plot=noise.svg")
    assert status == 1 and "first diverge at 'x'" in " ".join(text.split()) and "clipping:" in text
    assert "labels agree" in text and "SNR alone" in text
    assert (tmp_path / "noise.svg").read_text().count("<path") > 10
    assert diff("good", "--plot=noise.doc")[0] == 2


@pytest.mark.parametrize(
    ("flag", "status"),
    [("--min-labels=1", 1), ("--min-snr=60", 1), ("--min-snr=5", 0), ("--min-labels=2", 2)],
)
def test_thresholds_can_be_set(diff, flag, status):
    assert diff("good", "--data=set.npy", flag)[0] == status


def test_a_threshold_for_channels_applies_where_there_are_no_labels():
    floats = built(lambda b, x: b.mul(x, [1, 1, 0.01]), DATA[:1].shape)
    rounded = built(lambda b, x: pair(b, b.mul(x, [1, 1, 0.01]), grid(1 / 127)), DATA[:1].shape)
    assert "channel 2 of" in cl.compare(floats, rounded, DATA).finding
    assert cl.compare(floats, rounded, DATA, thresholds=cl.Thresholds(channel_snr=0)).agrees


def test_a_folder_of_images_gives_the_figures_of_its_array(diff, tmp_path):
    (tmp_path / "photos").mkdir()
    for number, image in enumerate(PIXELS):
        Image.fromarray(image).save(tmp_path / "photos" / f"{number:02}.png")
    figures = [
        diff("good", *options, "--json")[1]["accuracy"]["outputs"][0]["snr"]
        for options in (["--data", "photos", "--scale", "-1..1"], ["--data", "set.npy"])
    ]
    assert figures[0] == figures[1]
    assert diff("good", "--data=photos", "--scale=0..255")[0] == 1
    for options, missing in ((["--data=photos"], "--scale"), (["--scale=0..1"], "--data")):
        status, text = diff("good", *options)
        assert status == 2 and missing in text


def test_every_form_of_a_data_set_calibrates_alike(tmp_path):
    np.savez(tmp_path / "set.npz", x=DATA)
    for data in ({"x": DATA}, list(DATA[:, None]), [DATA[:9], DATA[9:]], tmp_path / "set.npz"):
        assert fingerprint(cl.quantize(FLOATS, data).graph) == fingerprint(GOOD)


def test_samples_must_fill_a_fixed_batch():
    graph = built(classifier, (5, 6, 6, 3))
    with pytest.raises(cl.ConvlabError, match="whole batches of 5, found 24"):
        cl.quantize(graph, DATA)


@pytest.mark.parametrize("quantized", [GOOD, CLIPPING])
def test_numeric_verify_gives_the_verdict_of_compare_and_reads_all_samples(quantized):
    report = cl.numeric_verify(FLOATS, quantized, DATA[:6])
    assert report.summary.startswith(cl.compare(FLOATS, quantized, DATA[:6]).summary)
    singly = [cl.numeric_verify(FLOATS, quantized, x[None]).layers[-1].alone for x in DATA[:6]]
    assert report.layers[-1].alone.largest == max(errors.largest for errors in singly)
    assert report.layers[-1].alone.mean == pytest.approx(np.mean([e.mean for e in singly]))


def test_the_plot_marks_the_layer_at_fault():
    result = cl.compare(FLOATS, CLIPPING, DATA)
    plot = ElementTree.fromstring(layer_plot(result, result.accuracy))
    bars = plot.findall("{*}rect[@data-nodes]")
    assert [bar.get("fill") == NEGATIVE for bar in bars] == [True] + [False] * (len(bars) - 1)
    assert len(bars) == len(result.accuracy.layers) and "at fault" in result._repr_html_()


def test_a_threshold_for_labels_that_is_given_holds_for_logits_too():
    """Two channels that are nearly equal, so that rounding decides which is larger."""
    weights = np.float32([[1, 1], [1, 1], [0, 0.001]])
    floats = built(lambda b, x: b.op("MatMul", x, weights), (1, 3))
    rounded = built(lambda b, x: pair(b, b.op("MatMul", x, weights), grid(1 / 60)), (1, 3))
    data = DATA.reshape(-1, 3)[:40]
    assert cl.compare(floats, rounded, data).agrees
    result = cl.compare(floats, rounded, data, thresholds=cl.Thresholds(labels=0.9))
    assert result.verdict == "different" and "of the labels" in result.finding


def test_pixels_are_real_values_and_other_integers_stored_ones():
    floats = built(lambda b, x: b.op("Identity", x), DATA[:1].shape)
    int8 = built(
        lambda b, x: b.op("Dequantize", x), DATA[:1].shape, dtype="int8", quant=grid(1, -128)
    )
    for data in (PIXELS[:1], PIXELS[:1].astype(int) - 128):
        assert np.array_equal(cl.compare(floats, int8, data).inputs["x"], PIXELS[:1])
    with pytest.raises(cl.ConvlabError, match="outside the range of int8"):
        cl.compare(floats, int8, PIXELS.astype(int))
