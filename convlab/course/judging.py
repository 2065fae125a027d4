"""Running an answer on an exercise's cases, and finding the first on which it is off."""

import traceback
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from convlab.core.tensors import Array
from convlab.course.exercises.table import Answer, Case, Exercise
from convlab.support.errors import ConvlabError

_TOLERANCE = 1e-5  # an answer may work in float32


class _Unanswered(BaseException):
    """No Exception, or the driver of the rules would take it for a bug in the learner's rule."""


@dataclass(frozen=True)
class Judgement:
    """Unless the answer is right, `case` is the one to show, with the `target` that it asks for."""

    verdict: Literal["right", "wrong", "raised", "unanswered"]
    sentence: str
    case: Case | None = None
    title: str = ""
    target: Any = None
    yours: Any = None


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
        if yours is None:
            return f"Expected numbers as {title}, found None. Is a `return` missing?"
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


def judge(task: Exercise, answer: Answer) -> Judgement:
    errors: list[Exception] = []

    def watched(*arguments: Any) -> Any:
        try:
            result = answer(*arguments)
        except Exception as error:
            errors[:] = [error]  # the driver of the rules keeps only its text
            raise
        if result is ...:
            raise _Unanswered
        return result

    cases = task.cases
    for case in cases:
        targets = observed(task, task.solution, case)
        errors.clear()
        try:
            seen = observed(task, watched, case)
        except _Unanswered:
            title, target = next(iter(observed(task, task.solution, task.example).items()))
            sentence = "Replace `return ...` with your answer, and run the cell again."
            return Judgement("unanswered", sentence, task.example, title, target)
        except Exception as error:
            sentence = _complaint(errors[0] if errors else error, answer)
            return Judgement("raised", sentence, case, *next(iter(targets.items())))
        for title, target in targets.items():
            if sentence := _mismatch(title, target, seen[title]):
                return Judgement("wrong", sentence, case, title, target, seen[title])
    return Judgement("right", f"It agrees with the solution on all {len(cases)} cases.")
