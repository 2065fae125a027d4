"""Running all rules in the background, so that the widget can show progress and stop."""

import threading
from collections.abc import Callable

from convlab.graph import Graph
from convlab.rewrite import Step, Trace


class Job:
    """`steps` grows while it runs. `trace` is set at the end, however that comes.

    `rewrite` is called like `optimize`. Of a `stepwise` job's steps only the first is taken, and
    the others wait on the timeline.
    """

    def __init__(self, graph: Graph, rewrite: Callable[..., Trace], stepwise: bool = False) -> None:
        self.stepwise = stepwise
        self.steps: list[Step] = []
        self.trace: Trace | None = None
        self.stopping = False
        self._thread = threading.Thread(target=self._run, args=(graph, rewrite), daemon=True)
        self._thread.start()

    def _run(self, graph: Graph, rewrite: Callable[..., Trace]) -> None:
        try:
            self.trace = rewrite(graph, progress=self._record)
        except Exception as error:
            reason = f"Stopped by {type(error).__name__}: {error}"
            self.trace = Trace(graph, tuple(self.steps), reason)

    def _record(self, step: Step) -> None:
        self.steps.append(step)
        if self.stopping:
            raise KeyboardInterrupt  # the driver ends there and keeps the steps

    def wait(self, seconds: float | None) -> Trace | None:
        """The trace, if it is ready in time. An interrupt ends the job after its next step."""
        try:
            self._thread.join(seconds)
        except KeyboardInterrupt:
            self.stopping = True
        return self.trace
