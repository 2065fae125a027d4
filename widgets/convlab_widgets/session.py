"""One workbench's state: the work, the settings of its views, and a cache of what they derive."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, TypeVar

import numpy.typing as npt

from convlab.core.execute import checked_feeds
from convlab.core.graph import Graph
from convlab.core.samples import sample_inputs
from convlab.core.tensors import Array
from convlab.rewrite import Rule
from convlab.rewrite.optimizer import RuleChoice, chosen_rules, list_rules
from convlab_widgets.job import Job
from convlab_widgets.work import Work

T = TypeVar("T")
Inputs = Mapping[str, npt.ArrayLike] | npt.ArrayLike

OWN_DATA = "your array"
_MOST_CACHED = 48
_MOST_UNDONE = 50
_LASTING = ("view", "data", "seed", "device", "targets")  # settings that outlive the model


class Session:
    """Views keep their settings in `ui`, and must cope with any that a new graph made stale."""

    def __init__(
        self, work: Work, rules: RuleChoice | None = None, inputs: Inputs | None = None
    ) -> None:
        self.work, self.inputs = work, inputs
        self.earlier: list[Work] = []
        self.ui: dict[str, Any] = {}
        self.notice: tuple[str, str] | None = None  # "error" or "info", and the text
        self.job: Job | None = None
        self._asked = None if rules is None else chosen_rules(rules)
        self._cache: OrderedDict[Hashable, Any] = OrderedDict()

    def cached(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(*arguments)`, remembered. Graphs and steps are immutable, so they make keys."""
        key = (function, *arguments)
        if key not in self._cache:
            self._cache[key] = function(*arguments)
            if len(self._cache) > _MOST_CACHED:
                self._cache.popitem(last=False)
        self._cache.move_to_end(key)
        result: T = self._cache[key]
        return result

    def chosen(self, key: str, options: Collection[str]) -> str:
        """A setting if it is still one of the options, and else the first of them."""
        return self.ui[key] if self.ui.get(key) in options else next(iter(options))

    def move(self, work: Work) -> None:
        """Go to another point of the same model's timeline, which ends a run in progress."""
        if self.job:
            self.job.stopping, self.job = True, None
        self.work = work
        for key in ("preview", "node", "find", "miss", "tensor", "all-offers", "subject"):
            self.ui.pop(key, None)

    def begin(self, work: Work) -> None:
        """Take up another model. The present one stays within reach of Undo."""
        self.earlier = [*self.earlier[-_MOST_UNDONE:], self.work]
        self.move(work)
        self.ui = {key: self.ui[key] for key in _LASTING if key in self.ui}

    @property
    def rules(self) -> tuple[Rule, ...]:
        """The rules of "Step" and "Run all", each as it was last defined."""
        latest = {rule.name: rule for rule in list_rules()}
        if self._asked is not None:
            return tuple(latest.get(rule.name, rule) for rule in self._asked)
        own = (rule for rule in latest.values() if not rule.built_in and rule.kind == "exact")
        return (*chosen_rules("default"), *own)

    @property
    def built_in_rules(self) -> tuple[Rule, ...]:
        """Those of `rules` that can be trusted unchecked."""
        return tuple(rule for rule in self.rules if rule.built_in and rule.kind == "exact")

    @property
    def offered_rules(self) -> tuple[Rule, ...]:
        """The menu's rules: also the user's inexact ones, and those that an example features."""
        further = (r for r in list_rules() if r.name in self.work.featured or not r.built_in)
        return tuple(dict.fromkeys((*self.rules, *further)))

    @property
    def data(self) -> Any:
        """The kind of input data. A built chain gets small integers, to be checked by hand."""
        usual = "integers" if self.work.source is None else "random"
        return self.ui.get("data", usual if self.inputs is None else OWN_DATA)

    def use_inputs(self, inputs: Inputs) -> None:
        self.inputs, self.ui["data"] = inputs, OWN_DATA
        self._cache.clear()

    @property
    def data_key(self) -> tuple[Any, int]:
        """What to pass to `cached` along with a function that reads `feeds`."""
        return self.data, self.ui.get("seed", 0)

    def sample_feeds(self, graph: Graph) -> dict[str, Array]:
        """Data of the chosen kind for any graph; random data stands in for the user's own."""
        kind: Any = "random" if self.data == OWN_DATA else self.data
        return sample_inputs(graph, self.data_key[1], kind)

    def feeds(self, graph: Graph) -> dict[str, Array]:
        """The chosen data, for the inputs of the model or of a graph that stems from it."""
        if self.data != OWN_DATA or self.inputs is None:
            return self.sample_feeds(graph)
        named = self.inputs if isinstance(self.inputs, Mapping) else {graph.inputs[0]: self.inputs}
        return checked_feeds(graph, named)
