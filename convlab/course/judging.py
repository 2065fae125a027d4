"""Running an answer on an exercise's cases, and finding the first on which it is off."""

import traceback
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from convlab.core.graph import Graph
from convlab.core.tensors import Array
from convlab.course.exercises.table import Answer, Case, Exercise
from convlab.rewrite import Replacement, Trace
from convlab.support.errors import ConvlabError

_TOLERANCE = 1e-5  # an answer may work in float32


class _Unanswered(BaseException):
    """No Exception, or the driver of the rules would take it for a bug in the learner's rule."""


@dataclass(frozen=True)
class Judgement:
    """Unless the answer is right, `case` is the one to show, with the `target` that it asks for.

    Where an answer has the wrong form, `forms` spells what it returned and what the solution does.
    """

    verdict: Literal["right", "wrong", "raised", "unanswered"]
    sentence: str
    case: Case | None = None
    title: str = ""
    target: Any = None
    yours: Any = None
    forms: tuple[str, str] | None = None


def observed(task: Exercise, answer: Answer, case: Case) -> dict[str, Any]:
    """What is to be seen of an answer, which gets its own copy of each array."""
    copies = {key: v.copy() if isinstance(v, np.ndarray) else v for key, v in case.items()}
    return dict(task.observe(answer, copies))


def numbers(value: object) -> Array | None:
    """The value as an array of floats, if it is one."""
    try:
        array = np.asarray(value)
    except ValueError:  # rows of different lengths
        return None
    return array.astype("float64") if array.dtype.kind in "biuf" else None


def _mismatch(title: str, target: object, yours: object) -> str:
    """What is off, the shape before the values; or "" if nothing is."""
    wanted, found = numbers(target), numbers(yours)
    if wanted is None:
        return "" if str(yours) == str(target) else f"Expected {title} to be {target}."
    if found is None:
        return f"Expected {title} to be a number or a regular array, found `{yours!r:.80}`."
    if found.shape != wanted.shape:
        return f"Expected {title} to have the shape `{wanted.shape}`, found `{found.shape}`."
    wrong = np.argwhere(~np.isclose(found, wanted, _TOLERANCE, _TOLERANCE))
    if not len(wrong):
        return ""
    if not isinstance(target, np.ndarray) or not target.ndim:
        return f"Expected another value as {title}."
    return (
        f"The shape of {title} is right, but {len(wrong)} of {wanted.size} values"
        f" {'differ' if len(wrong) > 1 else 'differs'}; the first is at `{wrong[0].tolist()}`."
    )


def _same_form(yours: Any, theirs: object) -> bool:
    """The same parts of a tuple, the same number of axes, or else the same class."""
    if isinstance(theirs, tuple):
        is_sequence = isinstance(yours, list | tuple) or getattr(yours, "ndim", 0) > 0
        return is_sequence and len(yours) == len(theirs) and all(map(_same_form, yours, theirs))
    if (wanted := numbers(theirs)) is None:
        return isinstance(yours, type(theirs))
    return (found := numbers(yours)) is not None and found.ndim == wanted.ndim


def _spelled(value: object) -> str:
    if isinstance(value, Replacement):
        return "site.replace(new, why)"
    if isinstance(value, Graph | Trace):
        return f"a {type(value).__name__}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_spelled, value))}{',' * (len(value) == 1)})"
    return f"{value.tolist() if isinstance(value, np.ndarray | np.generic) else value!r:.200}"


def _complaint(error: Exception, answer: Answer) -> str:
    """The error, and the learner's own line if it arose in one."""
    file = getattr(getattr(answer, "__code__", None), "co_filename", None)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    problem = f"{type(error).__name__}: {error}"
    if not frames:
        reason = error if isinstance(error, ConvlabError) else problem
        return f"Your answer cannot be used: {reason}"
    line = f" in the line `{frames[-1].line}`" if frames[-1].line else ""
    return f"Your function stopped{line} with {problem}"


class _Watched:
    """An answer, and what it last returned or raised."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer
        self.result: Any = None
        self.error: Exception | None = None

    def __call__(self, *arguments: Any) -> Any:
        try:
            self.result = self.answer(*arguments)
        except Exception as error:
            self.error = error  # the driver of the rules keeps only its text
            raise
        if self.result is ...:
            raise _Unanswered
        return self.result


def _on_case(task: Exercise, answer: Answer, case: Case) -> Judgement | None:
    theirs, yours = _Watched(task.solution), _Watched(answer)
    targets, found = observed(task, theirs, case), None
    try:
        seen = observed(task, yours, case)
    except Exception as error:
        sentence = _complaint(yours.error or error, answer)
        found = Judgement("raised", sentence, case, *next(iter(targets.items())))
    else:
        for title, target in targets.items():
            if not found and (sentence := _mismatch(title, target, seen[title])):
                found = Judgement("wrong", sentence, case, title, target, seen[title])
    if not found or yours.error or theirs.result is None or _same_form(yours.result, theirs.result):
        return found
    found = replace(found, forms=(_spelled(yours.result), _spelled(theirs.result)))
    if yours.result is None:
        return replace(found, sentence="Your function returned None. Is a `return` missing?")
    if found.verdict == "raised":  # the error is one of the code that took it apart
        return replace(found, sentence="Your answer cannot be used: it has the wrong form.")
    return found


def judge(task: Exercise, answer: Answer) -> Judgement:
    cases = task.cases
    try:
        found = next(filter(None, (_on_case(task, answer, case) for case in cases)), None)
    except _Unanswered:
        title, target = next(iter(observed(task, task.solution, task.example).items()))
        sentence = "Replace `return ...` with your answer, and run the cell again."
        return Judgement("unanswered", sentence, task.example, title, target)
    return found or Judgement("right", f"It agrees with the solution on all {len(cases)} cases.")
