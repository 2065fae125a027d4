"""How the nodes of a GraphDef connect, before any of them is interpreted."""

import difflib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from convlab.formats.containers.graphdef.values import Proto
from convlab.support.errors import ConvlabError, FormatError, GraphError

# A GraphDef has no list of outputs. Where its sinks are not the outputs, a written file says so
# in this attribute, which TensorFlow ignores: pairs of a result's index and its place in the list.
OUTPUT_MARK = "_convlab_outputs"

_PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
_NO_RESULTS = (*_PLACEHOLDERS, "Assert", "NoOp", "PrintV2", "Save", "SaveV2", "SaveSlices")


def split_name(tensor: str) -> tuple[str, int]:
    """The node that a tensor comes from, and which of its results it is."""
    match = ":" in tensor and re.fullmatch(r"(.*):([0-9]{1,9})", tensor)
    return (match[1], int(match[2])) if match else (tensor, 0)


def tensor_name(node: str, index: int) -> str:
    return f"{node}:{index}" if index else node


class Wiring:
    """Control inputs are left out, as they change no value, except those that pick a branch."""

    def __init__(self, nodes: Iterable[Proto]) -> None:
        self.nodes: dict[str, Proto] = {}
        self.operands: dict[str, list[str]] = {}
        self._controls: dict[str, list[str]] = {}
        for node in nodes:
            name = node.name
            if not name or not node.op:
                raise FormatError(f"node {len(self.nodes) + 1} has no {'op' if name else 'name'}")
            if name in self.nodes:
                raise GraphError(name, node.op, "another node has the same name")
            self.nodes[name] = node
            self.operands[name] = [tensor_name(*split_name(t)) for t in node.input if t[:1] != "^"]
            self._controls[name] = [t[1:] for t in node.input if t[:1] == "^"]

    def is_pivot(self, name: str) -> bool:
        """Whether a node is the Identity of a Switch, which runs only if its branch is taken."""
        if name not in self.nodes or self.nodes[name].op != "Identity":
            return False
        sources = (self.nodes.get(split_name(tensor)[0]) for tensor in self.operands[name])
        return any(source is not None and source.op == "Switch" for source in sources)

    def guards(self, name: str) -> list[str]:
        return list(filter(self.is_pivot, self._controls[name]))

    def resolve(self, tensor: str) -> str:
        """A name that the user gave, in its one spelling."""
        node, index = split_name(tensor)
        if node not in self.nodes:
            near = difflib.get_close_matches(node, list(self.nodes), n=3)
            hint = f"; did you mean {' or '.join(map(repr, near))}?" if near else ""
            raise ConvlabError(f"the graph has no tensor named {tensor!r}{hint}")
        return tensor_name(node, index)

    def needed(self, tensors: Iterable[str], stop: Collection[str] = ()) -> list[Proto]:
        """The nodes that compute `tensors` from those in `stop`, in the file's order."""
        found, pending = set(), list(tensors)
        while pending:
            tensor = pending.pop()
            name = split_name(tensor)[0]
            if tensor not in stop and name not in found and name in self.nodes:
                found.add(name)
                pending += self.operands[name] + self.guards(name)
        return [node for name, node in self.nodes.items() if name in found]

    def _readers(self) -> dict[str, list[str]]:
        readers = defaultdict(list)
        for name, operands in self.operands.items():
            for tensor in operands:
                readers[split_name(tensor)[0]].append(name)
        return dict(readers)

    def placeholders(self) -> list[str]:
        return [name for name, node in self.nodes.items() if node.op in _PLACEHOLDERS]

    def unread_placeholders(self) -> list[str]:
        readers = self._readers()
        return [name for name in self.placeholders() if name not in readers]

    def marked_outputs(self) -> list[str]:
        places: dict[int, str] = {}
        for name, node in self.nodes.items():
            marks = node.attr[OUTPUT_MARK].list.i if OUTPUT_MARK in node.attr else []
            places |= {at: tensor_name(name, index) for index, at in zip(marks[::2], marks[1::2])}
        return [places[at] for at in sorted(places)]

    def sinks(self, fed: Iterable[str] = ()) -> list[str]:
        """The nodes that nothing reads and that are results, not checks or leftovers."""
        readers = self._readers()
        reached, pending = set[str](), [split_name(t)[0] for t in fed] or self.placeholders()
        while pending:
            fresh = set(readers.get(pending.pop(), ())) - reached
            reached |= fresh
            pending += fresh
        awaited = {name for controls in self._controls.values() for name in controls}
        ends = [
            name
            for name, node in self.nodes.items()
            if name not in readers and node.op not in _NO_RESULTS and not self.is_pivot(name)
        ]
        live = [name for name in ends if name in reached]
        return [name for name in live if name not in awaited] or live or ends
