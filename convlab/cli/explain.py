"""`convlab explain`."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

from convlab.cli.models import describe, open_model
from convlab.cli.optimize import rewritten
from convlab.cli.outcomes import refusal_data, refusals_text, step_data, steps_table
from convlab.cli.terminal import Report, wrapped
from convlab.rewrite import optimizer
from convlab.rules.tflite_converter.report import ChainReport, converter_report
from convlab.support.text import count, table


def explain(options: Namespace) -> Report:
    """Say for each chain whether convlab can recover it, and what the TFLite converter does."""
    graph = open_model(options)
    model, chains = describe(graph), converter_report(graph)
    trace = rewritten(graph, options.rules, check=False)
    # Asked of the result, so that nothing counts as refused that an earlier step makes possible.
    refusals = optimizer.explain(trace.graph, options.rules).refusals

    ends = [[end[:-1], *pair] for end in ("inputs", "outputs") for pair in model[end].items()]
    counts = f"{count(model['ops'], 'op')}, {count(len(chains), 'chain')}"
    parts = [f"{options.model}: {counts}\n{table(ends, 3)}"]
    if model["unknown_ops"]:
        parts.append(wrapped(f"Carried along, but not run: {', '.join(model['unknown_ops'])}."))
    if chains:
        rows = [[c.site, "recovers" if c.recoverable else "keeps", c.converter] for c in chains]
        parts.append(table([["chain", "convlab", "TFLite converter"], *rows], 3))
    parts += [
        "\n".join(
            [chain.site, wrapped(chain.sentence, "  "), wrapped(chain.converter_sentence, "  ")]
        )
        for chain in chains
    ]
    parts.append(
        f"`convlab optimize` would apply:\n{steps_table(trace.steps)}"
        if trace.steps
        else "No rule applies."
    )
    if refusals:
        parts.append(f"Refused:\n{refusals_text(refusals)}")
    data = {
        "model": model,
        "chains": list(map(_chain_data, chains)),
        "steps": list(map(step_data, trace.steps)),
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
