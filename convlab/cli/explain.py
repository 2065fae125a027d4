"""`convlab explain`."""

import contextlib
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from convlab.cli.models import describe, open_model
from convlab.cli.optimize import rewritten
from convlab.cli.outcomes import (
    refusal_data,
    refusals_text,
    step_data,
    steps_text,
    suggestions_text,
)
from convlab.cli.terminal import Report, wrapped
from convlab.cli.undone import undone_steps
from convlab.formats.files import as_written, stored_suffix
from convlab.rewrite import Step, optimizer
from convlab.rewrite.advice import suggestions
from convlab.rules.tflite_converter.report import ChainReport, converter_report
from convlab.support.errors import ConvlabError
from convlab.support.text import count, table


def explain(options: Namespace) -> Report:
    """Say for each chain whether convlab can recover it, and what the TFLite converter does."""
    graph = open_model(options)
    model, chains = describe(graph), converter_report(graph)
    trace = rewritten(graph, options.rules, check=False)
    # Asked of the result, so that nothing counts as refused that an earlier step makes possible.
    chosen = optimizer.chosen_rules(options.rules or "default")
    refusals = optimizer.explain(trace.graph, chosen).refusals
    helpful = suggestions(trace.graph, chosen)
    undone: dict[Step, str] = {}
    if trace.steps and stored_suffix(options.model) == ".tflite":  # others are often converted
        with contextlib.suppress(ConvlabError):  # `optimize` would say why it cannot be written
            undone = undone_steps(trace, as_written(trace.graph, options.model))
    steps = [step for step in trace.steps if step not in undone]

    ends = [[end[:-1], *pair] for end in ("inputs", "outputs") for pair in model[end].items()]
    counts = f"{count(model['ops'], 'op')}, {count(len(chains), 'chain')}"
    parts = [f"{options.model}: {counts}\n{table(ends, 3)}"]
    if model["unknown_ops"]:
        parts.append(
            wrapped(f"Unknown to convlab, and carried along: {', '.join(model['unknown_ops'])}.")
        )
    if chains:
        rows = [[c.site, "recovers" if c.recoverable else "keeps", c.converter] for c in chains]
        parts.append(table([["chain", "convlab", "TFLite converter"], *rows], 3))
    parts += [
        "\n".join(
            [chain.site, wrapped(chain.sentence, "  "), wrapped(chain.converter_sentence, "  ")]
        )
        for chain in chains
    ]
    parts.append("`convlab optimize` would apply:\n" * bool(steps) + steps_text(trace, undone))
    if helpful:
        parts.append(suggestions_text(helpful, options.rules))
    if refusals:
        parts.append(f"Refused:\n{refusals_text(refusals)}")
    data = {
        "model": model,
        "chains": list(map(_chain_data, chains)),
        "steps": list(map(step_data, steps)),
        "suggestions": list(map(asdict, helpful)),
        "refusals": list(map(refusal_data, refusals)),
    }
    return Report("\n\n".join(parts), data)


def _chain_data(chain: ChainReport) -> dict[str, Any]:
    return {
        "site": chain.site,
        "recoverable": chain.recoverable,
        "sentence": chain.sentence,
        "conditions": list(map(asdict, chain.conditions)),
        "converter": chain.converter,
        "converter_sentence": chain.converter_sentence,
        "converter_conditions": list(map(asdict, chain.converter_conditions)),
    }
