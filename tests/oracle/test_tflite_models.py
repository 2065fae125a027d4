"""Whole Keras networks through the TFLite converter: read, run, written and repaired."""

import keras
import numpy as np
import pytest

import convlab as cl
from convlab.core.samples import sample_inputs
from convlab.formats.containers.flatbuffer import read, write
from tests.keras_models import aspp, converted, enlivened, tcn, unet
from tests.litert import XNNPACK, assert_same, litert_outputs, operator_names, operator_versions

SMALL = {"input_shape": (32, 32, 3), "weights": None, "classes": 10}
MODELS = {
    "mobilenet_v2": lambda: keras.applications.MobileNetV2(alpha=0.35, **SMALL),
    "mobilenet_v3": lambda: keras.applications.MobileNetV3Small(
        include_preprocessing=False, classifier_activation=None, **SMALL
    ),
    "unet": lambda: unet(16),
    "tcn": lambda: tcn(50, 24, (1, 3, 9)),
    "aspp": lambda: aspp(13, 128, 16, (2, 5), separable=True),
}
CASES = [
    ("mobilenet_v2", "uint8"),
    ("mobilenet_v3", "int8"),
    *(("unet", kind) for kind in ("float", "fp16", "dynamic-range", "int8")),
    *((name, kind) for name in ("tcn", "aspp") for kind in ("dynamic-range", "int8")),
]


@pytest.mark.filterwarnings("error::convlab.support.errors.ConvlabWarning")
@pytest.mark.parametrize(("name", "kind"), CASES)
def test_converted_model(name, kind):
    keras.utils.set_random_seed(0)
    data = converted(enlivened(MODELS[name]()), kind)
    graph = read(data)
    feeds = sample_inputs(graph)
    wanted = litert_outputs(data, feeds.values())
    tolerance = 0.05 if kind == "dynamic-range" else 1e-4  # LiteRT rounds activations on the way
    assert len(np.unique(wanted[0])) > 5
    assert_same(cl.run(graph, feeds).values(), wanted, tolerance)

    copy = write(graph)
    assert operator_names(copy) == operator_names(data)
    assert dict(sorted(operator_versions(copy))) == dict(sorted(operator_versions(data)))
    assert_same(litert_outputs(copy, feeds.values()), wanted, tolerance=0)

    repaired = write(cl.optimize(graph).graph)
    assert "SPACE_TO_BATCH_ND" not in operator_names(repaired)
    assert len(repaired) < 1.05 * len(data)
    assert_same(litert_outputs(repaired, feeds.values()), wanted, tolerance)
    assert litert_outputs(repaired, feeds.values(), XNNPACK)[0].shape == wanted[0].shape
