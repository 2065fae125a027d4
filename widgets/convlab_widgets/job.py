"""Running all rules in the background, so that the widget can show progress and stop."""

import signal
import threading
from collections.abc import Callable
from weakref import WeakSet

from IPython.core.getipython import get_ipython

from convlab.core.graph import Graph
from convlab.rewrite import Step, Trace
from convlab.support.browser import IN_BROWSER
from convlab_widgets.problems import problem
from convlab_widgets.verdicts import standing


class Job:
    """`steps` grows while it runs. `trace` is set at the end, however that comes.

    `rewrite` is called like `optimize`. Of a `stepwise` job's steps only the first is taken, and
    the others wait on the timeline. In a browser, which has no threads, it runs to its end at once.
    """

    def __init__(self, graph: Graph, rewrite: Callable[..., Trace], stepwise: bool = False) -> None:
        self.stepwise = stepwise
        self.steps: list[Step] = []
        self.trace: Trace | None = None
        self.stopping = False
        if IN_BROWSER:
            self._run(graph, rewrite)
            return
        self._thread = threading.Thread(target=self._run, args=(graph, rewrite), daemon=True)
        self._thread.start()
        _JOBS.add(self)
        _listen_for_interrupts()

    def _run(self, graph: Graph, rewrite: Callable[..., Trace]) -> None:
        try:
            self.trace = rewrite(graph, progress=self._record)
        except Exception as error:
            self.trace = Trace(graph, tuple(self.steps), f"Stopped: {problem(error)}")

    def _record(self, step: Step) -> None:
        standing(step)  # the timeline will need its check, and only here can that be stopped
        self.steps.append(step)
        if self.stopping:
            raise KeyboardInterrupt  # the driver ends there and keeps the steps

    def wait(self, seconds: float | None) -> Trace | None:
        """The trace, if it is ready in time."""
        try:
            if self.trace is None:
                self._thread.join(seconds)
        except KeyboardInterrupt:
            self.stopping = True
        return self.trace


_JOBS: WeakSet[Job] = WeakSet()


def _listen_for_interrupts() -> None:
    """A kernel ignores interrupts between cells, and that is when jobs run."""

    def stop_all(*_: object) -> None:
        for job in _JOBS:
            job.stopping = True

    def listen() -> None:
        if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
            signal.signal(signal.SIGINT, stop_all)

    if kernel := getattr(get_ipython(), "kernel", None):
        kernel.io_loop.add_callback(listen)  # only the main thread may, and not within a cell
