"""Every kind of file that convlab writes goes back into every public function, command and view."""

import inspect
import re

import numpy as np
import pytest

import convlab as cl
from convlab.cli import main
from convlab.core.samples import sample_inputs
from convlab.formats.files import SUFFIXES, stored_suffix
from convlab_widgets import explore
from convlab_widgets.registry import VIEWS
from convlab_widgets.views.device import PARTS
from tests.litert import File
from tests.widgets.driver import Driver

pytestmark = pytest.mark.filterwarnings("ignore::convlab.ConvlabWarning")


def one_axis():
    b = cl.Builder()
    y = b.expand_dims(b.space_to_batch(b.input((1, 8, 2)), (2,)), 1)
    y = b.squeeze(b.conv(y, kernel=(1, 3)), 1)
    return b.build(b.relu(b.batch_to_space(y, (2,))))


def with_norms():
    b = cl.Builder()
    x = b.op("Gelu", b.conv(b.input((1, 7, 7, 2)), filters=3, dilation=2))
    scale, offset = b.weights((3,)), b.weights((3,))
    x = b.op("InstanceNorm", b.op("LayerNorm", x, scale), scale, offset)
    x = b.op("Einsum", b.op("L2Normalize", x), b.weights((3, 2)), equation="nhwc,cd->nhwd")
    return b.build(b.op("GatherNd", x, [[[0, 2], [0, 1]]]))


def with_unknown_op(path):
    if path.suffix == ".tflite":
        file = File()
        y = file.op("ATAN2", [file.input((1, 4, 4, 1))] * 2, file.tensor((1, 4, 4, 1)))
        path.write_bytes(file.finish(file.op("RELU", [y], file.tensor((1, 4, 4, 1)))))
    else:
        cl.save(cl.example("causal"), path)
        path.write_text(path.read_text().replace("Relu", "Mystery"))
    return cl.load(path)


def samples_beside(path, graph):
    np.savez(samples := path.with_suffix(".npz"), **sample_inputs(graph))
    return samples


MODELS = {
    "2-D": (lambda _: cl.example("causal"), ".pb .pbtxt .tflite .mlir .onnx .cc"),
    "1-D": (lambda _: one_axis(), ".pb .tflite .mlir .onnx"),
    "norms": (lambda _: with_norms(), ".tflite .onnx"),
    "int8": (lambda _: cl.quantize(one_axis()).graph, ".tflite .mlir .onnx .h"),
    "unknown op": (with_unknown_op, ".pbtxt .tflite .mlir"),
}
CALLS = {
    "footprint": lambda graph, _: cl.footprint(graph, graph),
    "apply": lambda graph, _: cl.apply(graph, "expand-dilation"),
    "compare": lambda graph, _: cl.compare(graph, graph),
    "compare_gradients": lambda graph, _: cl.compare_gradients(graph, graph, samples=1),
    "export": lambda graph, path: [cl.export(graph, f"{path}.{s}") for s in ("svg", "html")],
    "load_data": lambda graph, path: cl.load_data(samples_beside(path, graph), graph),
    "mlir_diff": lambda graph, _: cl.mlir_diff(graph, graph),
    "numeric_verify": lambda graph, _: cl.numeric_verify(graph, cl.quantize(graph).graph),
    "place": lambda graph, _: cl.place(graph, [cl.Target("any", {"*": ["*"]})]),
    "save": lambda graph, path: cl.save(graph, path.with_stem("again")),
    "taps": lambda graph, _: cl.taps(
        graph, graph.outputs[0], (0,) * len(graph.type(graph.inputs[0]).shape)
    ),
}
# A call may refuse what it is not made for, and nothing else.
MAY_REFUSE = {
    "int8": {"calibrate", "compare_gradients", "numeric_verify"},
    "unknown op": {"apply", "calibrate", "compare_gradients", "numeric_verify", "quantize", "run"}
    | {"footprint", "taps", "to_mlir", "mlir_diff", "to_python"},
}


def test_no_format_is_left_out():
    tried = {
        stored_suffix(f"model{s}") for _, suffixes in MODELS.values() for s in suffixes.split()
    }
    assert tried == {stored_suffix(f"model{suffix}") for suffix in SUFFIXES}


def takes_a_graph(name):
    function = getattr(cl, name)
    parameters = inspect.signature(function).parameters if inspect.isfunction(function) else {}
    return any(str(p.annotation).endswith(("Graph", "Graph'>")) for p in parameters.values())


@pytest.fixture(
    params=[
        (kind, suffix) for kind, (_, suffixes) in MODELS.items() for suffix in suffixes.split()
    ],
    ids=" ".join,
)
def written(request, tmp_path):
    """The kind of model, the graph before its repair, and the repaired file."""
    kind, suffix = request.param
    source, path = MODELS[kind][0](tmp_path / f"source{suffix}"), tmp_path / f"repaired{suffix}"
    cl.save(cl.optimize(source, check=False).graph, path)
    return kind, source, path


def test_every_function_takes_it(written):
    kind, source, path = written
    graph = cl.load(path)
    assert graph.outputs[0] in str(graph) and "<svg" in graph._repr_html_()
    assert cl.compare(source, graph).verdict != "different"
    refused = {}
    for name in {*CALLS, *filter(takes_a_graph, cl.__all__)}:
        try:
            result = CALLS[name](graph, path) if name in CALLS else getattr(cl, name)(graph)
        except cl.ConvlabError as error:
            refused[name] = error
        else:
            assert repr(result) and getattr(result, "_repr_html_", lambda: "no card")()
    assert refused.keys() <= MAY_REFUSE.get(kind, set()), refused


def test_every_command_takes_it(written, capsys):
    kind, _, path = written
    assert main(["explain", str(path)]) == 0
    assert main(["optimize", str(path), "-o", str(path.with_stem("again"))]) == 0
    main(["diff", str(path), str(path.with_stem("again")), "--json"])
    verdict = re.findall(r'"verdict": "(\w+)"', capsys.readouterr().out)[0]
    assert verdict == "identical" or (kind, verdict) == ("unknown op", "inconclusive")


def test_every_view_shows_it(written, widget_errors):
    kind, source, path = written
    alone, beside, errors = Driver(explore(path)), Driver(explore(source, path)), []
    for view in VIEWS:
        for bench in (alone, beside):
            errors += bench.send("remember", "view", view).errors
    for part in PARTS:
        errors += alone.click("Device", part).errors
    while widget_errors:  # those of a panel that was replaced before it was read
        errors.append(widget_errors.pop().getMessage())
    # The source is given as a graph, so the code that rebuilds it has no path to load.
    excuses = ("cannot run", "cannot build", "has no chain") if kind == "unknown op" else ()
    assert not [error for error in errors if not any(excuse in error for excuse in excuses)]
