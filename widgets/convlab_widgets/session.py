"""One workbench's state: the work, the settings of its views, and a cache of what they derive."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar, cast

import numpy.typing as npt

from convlab.check.data import Data, batches_for
from convlab.core.graph import Graph
from convlab.core.samples import sample_inputs
from convlab.core.tensors import Array
from convlab.rewrite import Rule
from convlab.rewrite.optimizer import RuleChoice, chosen_rules, list_rules
from convlab.support.errors import ConvlabError
from convlab_widgets.job import Job
from convlab_widgets.settings import Lasts, Setting
from convlab_widgets.work import Work

T = TypeVar("T")
Inputs = Mapping[str, npt.ArrayLike] | npt.ArrayLike

OWN_DATA = "your array"
_MOST_CACHED = 48
_MOST_UNDONE = 50


def whole_number(typed: Any) -> int:
    try:
        return int(typed)
    except ValueError:
        raise ConvlabError(f"expected a whole number, found {typed!r}") from None


def natural_number(typed: Any) -> int:
    if (number := whole_number(typed)) < 0:
        raise ConvlabError(f"expected 0 or more, found {number}")
    return number


class NodeChoice(NamedTuple):
    side: str  # which graph of the work: "start", "before" or "after" the last step
    name: str


class Notice(NamedTuple):
    kind: Literal["info", "warning", "error"]
    text: str


# The settings that several views share.
VIEW = Setting("view", "", Lasts.ALWAYS, switches_tab=True)
DATA = Setting[str | None]("data", None, Lasts.ALWAYS)
SEED = Setting("seed", 0, Lasts.ALWAYS, natural_number)
SAMPLE = Setting("sample", 0, Lasts.MODEL, natural_number)  # which one of a data set
NODE = Setting[NodeChoice | None]("node", None, Lasts.TAB, NodeChoice._make)


class Session:
    """The work is the only truth. Views must cope with a setting that a new graph made stale."""

    def __init__(
        self, work: Work, rules: RuleChoice | None = None, inputs: Inputs | None = None
    ) -> None:
        self.work, self.inputs = work, inputs
        self.given = work  # by the notebook's code, and so needs no saving
        self.earlier: list[tuple[Work, Inputs | None]] = []  # for Undo, the latest last
        self.later: list[tuple[Work, Inputs | None]] = []  # for Redo, the next one last
        self.notice: Notice | None = None
        self.download: tuple[str, bytes] | None = None  # a file on its way to the browser
        self.job: Job | None = None
        self._settings: dict[Setting[Any], Any] = {}
        self._asked = None if rules is None else chosen_rules(rules)
        self._cache: OrderedDict[Hashable, Any] = OrderedDict()

    def __getitem__(self, setting: Setting[T]) -> T:
        value: T = self._settings.get(setting, setting.default)
        return value

    def __setitem__(self, setting: Setting[T], value: T) -> None:
        if setting.switches_tab and value != self[setting]:
            self._leave(Lasts.TAB)
        self._settings[setting] = value

    def _leave(self, scope: Lasts) -> None:
        self._settings = {key: value for key, value in self._settings.items() if key.lasts > scope}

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

    def chosen(self, setting: Setting[str], options: Collection[str]) -> str:
        """A setting if it is still one of the options, and else the first of them."""
        return self[setting] if self[setting] in options else next(iter(options))

    def move(self, work: Work) -> None:
        """Go to another point of the same model's timeline, which ends a run in progress.

        If that replaces undone steps, they stay within reach of Undo.
        """
        if work.steps[: len(self.work.steps)] != self.work.steps:
            self._keep_for_undo()
        self._take_up(work, Lasts.STEP)

    def begin(self, work: Work) -> None:
        """Take up another model. The present one stays within reach of Undo, with its steps."""
        self._keep_for_undo()
        self._take_up(work, Lasts.MODEL)

    def open(self, work: Work) -> None:
        """Begin with a model that is no edit of the present one, whose array stays behind."""
        self.begin(work)
        self.use_inputs(None)

    def undo(self) -> None:
        if self.earlier:
            self.later.append((self.work, self.inputs))
            self._return_to(*self.earlier.pop())

    def redo(self) -> None:
        if self.later:
            self.earlier.append((self.work, self.inputs))
            self._return_to(*self.later.pop())

    def _return_to(self, work: Work, inputs: Inputs | None) -> None:
        self._take_up(work, Lasts.MODEL)
        if inputs is not self.inputs:
            self.use_inputs(inputs)

    def _keep_for_undo(self) -> None:
        self.earlier, self.later = [*self.earlier[-_MOST_UNDONE:], (self.work, self.inputs)], []

    def _take_up(self, work: Work, leaving: Lasts) -> None:
        if self.job:
            self.job.stopping, self.job = True, None
        self.work = work
        self._leave(leaving)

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
    def data(self) -> str:
        """The kind of input data. A built chain gets small integers, to be checked by hand."""
        usual = "integers" if self.work.loaded is None else "random"
        return self[DATA] or (usual if self.inputs is None else OWN_DATA)

    def use_inputs(self, inputs: Inputs | None) -> None:
        self.inputs = inputs
        if inputs is not None or self[DATA] == OWN_DATA:
            self[DATA] = None  # which is the array, if there is one
        self._cache.clear()

    @property
    def data_key(self) -> tuple[str, int, int]:
        """What to pass to `cached` along with a function that reads `feeds`."""
        return self.data, self[SEED], self[SAMPLE]

    def sample_feeds(self, graph: Graph) -> dict[str, Array]:
        """Data of the chosen kind for any graph; random data stands in for the user's own."""
        kind: Any = "random" if self.data == OWN_DATA else self.data
        return sample_inputs(graph, self[SEED], kind)

    def feeds(self, graph: Graph) -> dict[str, Array]:
        """The chosen data, for the inputs of the model or of a graph that stems from it."""
        if (data := self.data_set) is None:
            return self.sample_feeds(graph)
        batches = batches_for(graph, data)
        return batches[min(self[SAMPLE], len(batches) - 1)]

    @property
    def data_set(self) -> Data | None:
        """All of the user's own data, if that is chosen."""
        return cast("Data | None", self.inputs) if self.data == OWN_DATA else None
