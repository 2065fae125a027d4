"""The commands and their options."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from dataclasses import fields
from importlib import metadata
from pathlib import Path

from convlab.check.accuracy import USUAL_LABELS, Thresholds
from convlab.cli.diff import diff
from convlab.cli.explain import explain
from convlab.cli.lab import lab, with_joined_values
from convlab.cli.optimize import optimize
from convlab.cli.site import site
from convlab.formats.files import READABLE
from convlab.runtimes import NAMES
from convlab.support.limits import limits
from convlab.targets import TARGETS

LIMITS = [limit.name for limit in fields(limits)]


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _shape(text: str) -> tuple[str, list[int | None]]:
    name, _, sizes = text.rpartition("=")
    try:
        return name, [None if size in ("?", "None", "-1") else int(size) for size in _names(sizes)]
    except ValueError:
        raise ArgumentTypeError(f"expected a shape such as x=1,64,?,3, found {text!r}") from None


def _add_model(command: ArgumentParser, name: str, suffix: str = "") -> None:
    command.add_argument(
        f"model{suffix.replace('-', '_')}",
        type=Path,
        metavar=name,
        help=f"a SavedModel folder, or a file that ends in {' '.join(READABLE)}",
    )
    add = command.add_argument_group(f"reading {name}").add_argument
    for end in ("inputs", "outputs"):
        add(
            f"--{end}{suffix}",
            type=_names,
            action="extend",
            metavar="NAMES",
            help=f"cut it: these tensors are the {end}",
        )
    add(
        f"--shape{suffix}",
        type=_shape,
        action="append",
        metavar="[NAME=]1,64,?,3",
        help="give an input this shape",
    )
    add(
        f"--function{suffix}",
        metavar="NAME",
        help="pick an MLIR function, a signature or subgraph, or one of several C arrays",
    )


def _add_accuracy(command: ArgumentParser) -> None:
    add, usual = (
        command.add_argument_group("accuracy of a quantized model").add_argument,
        Thresholds(),
    )
    for flag, metavar, meaning in (
        ("labels", "SHARE", f"the least share of labels that agree (default: {USUAL_LABELS:g})"),
        ("snr", "DB", f"the least signal to noise of an output (default: {usual.snr:g})"),
        ("channel-snr", "DB", f"and of each of its channels (default: {usual.channel_snr:g})"),
    ):
        add(f"--min-{flag}", type=float, metavar=metavar, help=meaning)
    add("--plot", type=Path, metavar="FILE", help="draw the comparison: .png, .svg or .html")


def _version() -> str:
    try:
        return metadata.version("convlab-explorer")
    except metadata.PackageNotFoundError:
        return "(not installed)"


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="convlab", description="See, learn and debug convolution-graph rewrites."
    )
    top.add_argument("--version", action="version", version=f"convlab {_version()}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    made = {}
    for run in (lab, explain, optimize, diff, site):
        made[run] = commands.add_parser(
            run.__name__, help=run.__doc__, description=run.__doc__, allow_abbrev=False
        )
        made[run].set_defaults(run=run)

    made[lab].add_argument(
        "model", type=Path, nargs="?", metavar="MODEL", help="open the workbench on this file"
    )
    made[lab].add_argument(
        "--dir",
        "--notebook-dir",
        type=Path,
        default=Path("convlab-notebooks"),
        help="the working folder (default: %(default)s)",
    )
    made[lab].epilog = "Other options, such as --no-browser or --port=8890, go to JupyterLab."
    made[site].add_argument("out", type=Path, metavar="OUT", help="the folder to write")
    made[site].add_argument(
        "--notebooks",
        type=Path,
        metavar="FOLDER",
        help="add your own notebooks, modules and pictures",
    )
    made[site].add_argument(
        "--only",
        choices=("lab", "pages"),
        help="only JupyterLite, or only the pages that need no kernel",
    )
    _add_model(made[explain], "MODEL")
    _add_model(made[optimize], "MODEL")
    made[optimize].add_argument(
        "-o",
        "--out",
        type=Path,
        required=True,
        help="the file to write; its suffix picks the format",
    )
    _add_model(made[diff], "A")
    _add_model(made[diff], "B", "-b")
    made[diff].add_argument(
        "--tolerance",
        type=float,
        metavar="T",
        help="allow this absolute plus relative error, not just rounding",
    )
    made[diff].add_argument(
        "--runtime", choices=NAMES, default="numpy", help="run the models in this, not in NumPy"
    )
    made[diff].add_argument("--runtime-b", choices=NAMES, help="run B in this one instead")
    _add_accuracy(made[diff])
    for run in (explain, optimize):
        made[run].add_argument(
            "--rules",
            type=_names,
            action="extend",
            metavar="NAMES",
            help='rule names; "default" stands for the default ones',
        )
    made[optimize].add_argument(
        "--target",
        choices=list(TARGETS),
        help="add the rules that make the model run there, and list what still does not",
    )
    for run in (optimize, diff):
        made[run].add_argument(
            "--data",
            type=Path,
            metavar="SAMPLES",
            help="check on these samples: .npy, .npz, .wav, .csv or a folder of images",
        )
        made[run].add_argument(
            "--scale", metavar="0..1", help="what black and white become in those images"
        )
        made[run].add_argument("--seed", type=_count, default=0, help="of the random inputs")
    for run, command in made.items():
        if run is not lab:
            command.add_argument("--json", action="store_true", help="print one JSON object")
        for limit in LIMITS:
            flag = f"--max-{limit.replace('_', '-')}"
            command.add_argument(
                flag,
                type=_count,
                default=getattr(limits, limit),
                metavar="N",
                help="(default: %(default)s)",
            )
    return top


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"expected a whole number of 0 or more, found {text!r}")
    return int(text)


def parse(argv: Sequence[str] | None) -> Namespace:
    top, words = parser(), list(sys.argv[1:] if argv is None else argv)
    if "--scale" in words[:-1]:  # argparse would take -1..1 for a flag
        at = words.index("--scale")
        words[at : at + 2] = ["=".join(words[at : at + 2])]
    options, others = top.parse_known_args(words)
    if others and options.command != "lab":
        top.error(f"unrecognized arguments: {' '.join(others)}")
    if others:  # argparse has taken the 8890 of "--port 8890" for the model
        options, others = top.parse_known_args(with_joined_values(words, others))
    options.jupyter = others
    return options
