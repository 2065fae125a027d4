"""The worker processes. Each starts at its first use, and again after it has crashed or hung."""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from collections.abc import Sequence
from typing import Any

from convlab.core.tensors import Array
from convlab.runtimes import worker
from convlab.runtimes.runtime import RUNTIMES, Runtime, RuntimeFailure, RuntimeUnavailable
from convlab.support.limits import limits

_MOST_QUOTED = 400


class _Worker:
    def __init__(self) -> None:
        self.log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", worker.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # an interrupt is meant for the parent
        )

    def ask(self, *request: Any) -> tuple[str, Any]:
        assert self.process.stdin and self.process.stdout
        self.log.seek(0)
        self.log.truncate()
        pickle.dump(request, self.process.stdin)
        self.process.stdin.flush()
        answer: tuple[str, Any] = pickle.load(self.process.stdout)
        return answer

    def printed(self) -> str:
        """What the runtime has printed since it was asked. Some give their reasons only there."""
        self.log.seek(0)
        return self.log.read().decode(errors="replace")

    def close(self) -> None:
        self.process.kill()
        with contextlib.suppress(OSError):
            self.process.communicate()
        self.log.close()


# By the process that started them, since a fork must not share its parent's, and by package.
_WORKERS: dict[tuple[int, str], _Worker] = {}
_ONE_AT_A_TIME = threading.Lock()


@atexit.register
def _close_all() -> None:
    for key in [key for key in _WORKERS if key[0] == os.getpid()]:
        _WORKERS.pop(key).close()


def ask(
    runtime: Runtime,
    model: bytes,
    inputs: worker.Shapes,
    outputs: Sequence[str],
    arrays: Sequence[Array] | None = None,
) -> list[Array]:
    """The model's outputs for these arrays. Without any, the model is only loaded."""
    runtime.require_installed()
    key, seconds = (os.getpid(), runtime.module), max(limits.run_seconds, 1)
    with _ONE_AT_A_TIME:
        process, start = _started(key, runtime), time.monotonic()
        try:
            outcome, found = process.ask(seconds, runtime.name, arrays, model, inputs, outputs)
        except BaseException as error:  # after an interrupt, too, its answer would come too late
            last_words = process.printed()
            _WORKERS.pop(key).close()
            if not isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                raise
            if time.monotonic() - start < seconds:
                raise RuntimeFailure(_told(f"{runtime.title} crashed", last_words)) from None
            raise RuntimeFailure(
                f"{runtime.title} did not finish within {seconds} seconds. To wait longer, set"
                " convlab.limits.run_seconds or pass --max-run-seconds."
            ) from None
        if outcome == "unavailable":
            raise RuntimeUnavailable(_told(f"{runtime.title} cannot be asked", found))
        if outcome == "failed":
            only_prints = runtime.module == RUNTIMES["micro"].module
            reasons = f"{process.printed()} {found}" if only_prints else found
            raise RuntimeFailure(_told(f"{runtime.title} cannot run the model", reasons))
    return list(found)


def _started(key: tuple[int, str], runtime: Runtime) -> _Worker:
    if key in _WORKERS and _WORKERS[key].process.poll() is not None:
        _WORKERS.pop(key).close()
    if key not in _WORKERS:
        try:
            _WORKERS[key] = _Worker()
        except OSError as error:
            raise RuntimeUnavailable(f"{runtime.title} cannot be started: {error}") from None
    return _WORKERS[key]


def _told(what: str, words: str) -> str:
    brief = textwrap.shorten(words, _MOST_QUOTED, placeholder=" …")
    return f"{what}: {brief}" if brief else what
