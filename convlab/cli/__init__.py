"""The command line. Exit status: 0 all is well, 1 the models differ, 2 trouble or inconclusive."""

import json
import sys
import traceback
import warnings
from argparse import Namespace
from collections.abc import Sequence

from convlab.cli.arguments import LIMITS, parse
from convlab.cli.models import model_flags
from convlab.cli.terminal import TROUBLE, Report, show
from convlab.support.errors import ConvlabError, ConvlabWarning
from convlab.support.limits import limits
from convlab.support.options import named_as

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    options = parse(argv)
    for limit in LIMITS:
        setattr(limits, limit, getattr(options, f"max_{limit}"))
    if options.command == "lab":
        return _attempt(options).status
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", ConvlabWarning)
        report = _attempt(options)
    cautions = list(dict.fromkeys(str(warning.message) for warning in caught))
    for caution in cautions:
        show(f"convlab: warning: {caution}", sys.stderr)
    text = report.text
    if options.json:
        text = json.dumps(report.data | {"warnings": cautions}, indent=2, allow_nan=False)
    if text and (failure := show(text, sys.stdout)):
        show(f"convlab: cannot print the report: {failure.strerror}", sys.stderr)
        return TROUBLE
    return report.status


def _attempt(options: Namespace) -> Report:
    try:
        with named_as(model_flags() | {"scale": "--scale", "tolerance": "--tolerance"}):
            report: Report = options.run(options)
    except (ConvlabError, MemoryError) as error:
        problem = str(error) if isinstance(error, ConvlabError) else "out of memory"
        show(f"convlab: {problem}", sys.stderr)
        return Report("", {"error": problem}, TROUBLE)
    except KeyboardInterrupt:
        show("convlab: interrupted; nothing was written", sys.stderr)
        return Report("", {"error": "interrupted"}, _INTERRUPTED)
    except Exception as error:  # Python's own status for this is 1, which here means "different"
        traceback.print_exc()
        return Report("", {"error": f"a bug in convlab: {error!r}"}, TROUBLE)
    return report
