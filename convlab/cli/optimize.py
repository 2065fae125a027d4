"""`convlab optimize`."""

import itertools
import warnings
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict

from convlab.check import Comparison, compare
from convlab.check.in_runtime import check_in_runtime, runtime_data
from convlab.cli.diff import comparison_text
from convlab.cli.models import describe, open_data, open_model
from convlab.cli.outcomes import (
    refusal_data,
    refusals_text,
    step_data,
    steps_text,
    suggestions_text,
)
from convlab.cli.terminal import DIFFERENT, OK, TROUBLE, Progress, Report, wrapped
from convlab.cli.undone import undone_steps
from convlab.core.graph import Graph
from convlab.formats.files import encode, read_back, stored_suffix, write_atomically
from convlab.formats.source_file import require_other_file, source_file
from convlab.rewrite import Trace, optimizer
from convlab.rewrite.advice import suggestions
from convlab.rewrite.driver import INTERRUPTED, SETTLED
from convlab.runtimes import load_failure
from convlab.support.errors import ConvlabWarning
from convlab.support.text import count
from convlab.targets import Target
from convlab.targets.tensorflow import AS_GRAPHDEF, TENSORFLOW


def optimize(options: Namespace) -> Report:
    """Rewrite a model, read the result back and check it, and only then write it."""
    graph, out = open_model(options), options.out
    require_other_file(out, graph)
    data = open_data(options, graph)
    is_graphdef = stored_suffix(out) in (".pb", ".pbtxt") and not options.rules
    target = options.target or (AS_GRAPHDEF if is_graphdef else None)
    trace = rewritten(graph, options.rules, check=True, target=target)
    copy = None if trace.steps else _own_bytes(graph, options)
    written = encode(trace.graph, out, copy)
    result = read_back(trace.graph, written, out)
    undone = undone_steps(trace, result)
    if trace.steps and len(undone) == len(trace.steps) and (copy := _own_bytes(graph, options)):
        written = encode(graph, out, copy)
        result = read_back(graph, written, out)
    if load_failure(result):
        comparison = Comparison("inconclusive", "LiteRT does not load the result")
    elif copy:
        comparison = Comparison("identical", "the result is a copy of the input", "proved")
    else:
        comparison = compare(graph, result, data, seed=options.seed, progress=Progress())
    parts = [steps_text(trace, undone, checked=True)]
    parts.append(f"The result, read back, against the input:\n{comparison_text(comparison)}")

    failed = comparison.verdict == "different" or bool(comparison.transposed)
    lossy = any(step.definition.kind == "lossy" for step in trace.steps)
    if lossy and not load_failure(result):
        # The change was asked for and is reported; the file must hold what the steps gave.
        stored = compare(trace.graph, result, seed=options.seed, progress=Progress())
        parts.append(f"Lossy rules ran. Against the rewritten graph:\n{comparison_text(stored)}")
        failed = stored.verdict == "different"
    failed |= any(s.definition.kind == "unsound" and not s.check.agrees for s in trace.steps)
    if comparison.verdict == "inconclusive" and trace.steps:
        agreeing = sum(step.check.agrees for step in trace.steps)
        parts.append(
            f"Checked on their own regions: {agreeing} of {count(len(trace.steps), 'step')} agree."
        )
    status, judged = DIFFERENT if failed else OK, None
    if not failed:
        intended = trace.graph if lossy else graph
        judged = check_in_runtime(intended, result, comparison.inputs, options.seed, lossy)
    if judged:
        parts.append(wrapped(judged.summary))
        status = TROUBLE if judged.refused else OK

    before, after = describe(graph), describe(result)
    staying = optimizer.explain(trace.graph, "recover-dilation")
    refusals = staying.refusals
    if staying.steps and trace.target in (TENSORFLOW, AS_GRAPHDEF) and not options.rules:
        kept = count(len(staying.steps), "chain")
        parts.append(wrapped(f"Kept {kept}, for want of such a dilation in {TENSORFLOW.note}"))
    if refusals:
        parts.append(f"Chains that stay:\n{refusals_text(refusals)}")
    chosen = optimizer.chosen_rules(options.rules or "default")
    if helpful := suggestions(trace.graph, chosen, out, trace.target):
        parts.append(suggestions_text(helpful, options.rules))
    aimed = None
    if options.target and status == OK:
        from convlab.cli.target import target_report  # it loads the analyses for devices

        paragraphs, aimed = target_report(trace, result, options.seed)
        parts += paragraphs
    if status == OK:
        write_atomically(out, written)
        changes = (f"{what} {before[what]} → {after[what]}" for what in ("chains", "ops"))
        parts.append(wrapped(f"Wrote {out}: {', '.join(changes)}."))
    else:
        parts.append(f"The check failed, so {out} was not written.")
    steps = [
        step_data(step) | {"verdict": step.check.verdict, "evidence": step.check.evidence}
        for step in trace.steps
        if step not in undone
    ]
    summary = {
        "written": str(out) if status == OK else None,
        "before": before,
        "after": after,
        "steps": steps,
        "refusals": list(map(refusal_data, refusals)),
        "suggestions": list(map(asdict, helpful)),
        "check": comparison.to_dict(),
        **runtime_data(judged),
        "target": aimed,
    }
    if judged and judged.refused:
        summary["error"] = judged.summary
    return Report("\n\n".join(parts), summary, status)


def _own_bytes(graph: Graph, options: Namespace) -> bytes | None:
    """The input's bytes, if all of it is asked for in the same format.

    An ONNX file is written anew all the same, which leaves out its exporter's shape arithmetic.
    So is one for a target, which mends the shapes that a .tflite states.
    """
    source = None if stored_suffix(options.out) == ".onnx" else source_file(graph)
    whole = not (options.inputs or options.outputs or options.shape or options.function)
    whole = whole and not options.target
    return source.data if source and whole and source.suffix == stored_suffix(options.out) else None


def rewritten(
    graph: Graph, rules: Sequence[str] | None, check: bool, target: Target | str | None = None
) -> Trace:
    progress, numbers = Progress(), itertools.count(1)
    trace = optimizer.optimize(
        graph,
        rules,
        check=check,
        target=target,
        progress=lambda step: progress(f"step {next(numbers)}: {step.title}"),
    )
    if trace.stopped == INTERRUPTED:
        raise KeyboardInterrupt
    for problem in (*trace.faults, *[trace.stopped] * (trace.stopped != SETTLED)):
        warnings.warn(str(problem), ConvlabWarning, stacklevel=1)
    return trace
