"""Running GraphDefs in TensorFlow."""

import warnings

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from convlab import ConvlabWarning
from convlab.formats.files import encode


def tensorflow_runs(case):
    """False for the few op cases that neither its CPU kernels nor XLA take."""
    amounts, layout = case.attrs.get("explicit_paddings"), case.attrs.get("data_format")
    if "Backprop" in case.op and amounts and ("3D" in case.op or min(amounts) < 0):
        return False
    dilated = max(case.attrs.get("dilations", [1])) > 1
    if "BackpropInput" in case.op and len(case.operands[0]) == 2:
        return layout == "NHWC" and not dilated
    # The shape rule of Conv3D reads dilations as if channels came last.
    return not (dilated and layout == "NCDHW") and not (
        case.op == "MaxPool" and amounts and layout == "NCHW"
    )


def written(graph):
    """The graph as convlab writes it, and whether it warned that the CPU kernels reject it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvlabWarning)
        data = encode(graph, "model.pb")
    return data, any(warning.category is ConvlabWarning for warning in caught)


def imported(data, feeds, outputs):
    """Add a GraphDef to the function being traced, and return the tensors with these names."""

    def tensor(name):
        return name if ":" in name else f"{name}:0"

    return tf.graph_util.import_graph_def(
        tf.compat.v1.GraphDef.FromString(data),
        {tensor(name): value for name, value in feeds.items()},
        list(map(tensor, outputs)),
    )


def run_in_tensorflow(data, feeds, outputs, compiled=False, then=lambda _, results: results):
    """XLA (`compiled`) runs the layouts and dilations that the stock CPU kernels do not.

    `then` may compute something else from the fed tensors and the results.
    """

    def function(fed):
        return then(fed, imported(data, fed, outputs))

    if compiled:
        results = tf.function(function, jit_compile=True, autograph=False)(feeds)
        return [result.numpy() for result in results]
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True  # run the nodes as written
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        fed = {name: tf.compat.v1.placeholder(x.dtype, x.shape) for name, x in feeds.items()}
        return session.run(function(fed), {fed[name]: x for name, x in feeds.items()})


def frozen(function, *specs):
    """The GraphDef of a function of tensors."""
    traced = tf.function(function, autograph=False).get_concrete_function(*specs)
    return convert_variables_to_constants_v2(traced).graph.as_graph_def().SerializeToString()
