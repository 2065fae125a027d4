"""The card that a click on a node opens: its attributes, operands and values."""

from convlab.core.execute import run
from convlab.core.graph import Graph
from convlab.core.listing import describe_constant, shown_attrs
from convlab.draw.labels import is_folded, operand_name
from convlab.draw.markup import Html, h, note, table
from convlab.draw.planes import filter_as_image, is_channels_first
from convlab.draw.values import tensor_html
from convlab.support.errors import ConvlabError
from convlab_widgets.controls import button, call
from convlab_widgets.data import real_values
from convlab_widgets.session import NODE, Session
from convlab_widgets.views.features import show_features


def _constant(graph: Graph, name: str) -> Html:
    spelled = describe_constant(graph.tensor(name))
    if not spelled.startswith("<"):
        return h("code", spelled)
    value = run(graph, {}, outputs=[name])[name]
    return tensor_html(value if value.ndim < 4 else filter_as_image(value))


def _result(session: Session, graph: Graph, name: str) -> Html:
    try:
        return tensor_html(real_values(session, graph, name), is_channels_first(graph, name))
    except ConvlabError as error:
        return note(f"No values: {error}")


def inspector(session: Session, leads_to_maps: bool) -> Html:
    side, name = session[NODE] or ("", None)
    work = session.work
    before = work.step.before if work.step else work.start
    graph = {"start": work.start, "before": before}.get(side, work.graph)
    if name is None or name not in graph:
        return Html()
    node = graph.node(name)
    attrs = dict(node.attrs) if node.op != "Const" and not node.opaque else shown_attrs(node)
    rows = [(key, h("code", str(value)[:200])) for key, value in attrs.items() if value != ()]
    operands = (
        h(
            "div",
            h("h5", operand_name(node, index), h("span.cl-note", f" {graph.type(tensor)}")),
            _constant(graph, tensor) if is_folded(graph, tensor) else h("code", tensor),
        )
        for index, tensor in enumerate(node.inputs)
    )
    results = (
        h(
            "div",
            h("h5", "result", h("span.cl-note", f" {graph.type(t)}")),
            _result(session, graph, t),
        )
        for t in node.outputs
    )
    maps = (
        leads_to_maps
        and graph is work.graph
        and button("Feature maps…", call(show_features, node.name))
    )
    close = button("×", NODE.set_to(None), "cl-close", aria_label="Close")
    return h(
        "aside.cl-inspector",
        h("h4", node.op, h("code", node.name), maps, close),
        h("div", bool(rows) and table((), rows), operands, results),
        data_inspected=node.name,
    )
