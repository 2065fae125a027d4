"""`convlab site`."""

import sys
from argparse import Namespace

from convlab.cli.lab import NOTEBOOKS
from convlab.cli.terminal import Report, show
from convlab.support.errors import ConvlabError
from convlab.support.paths import user_path


def site(options: Namespace) -> Report:
    """Build the course as a static web site, on which it runs in the browser."""

    def progress(what: str) -> None:
        show(f"convlab: {what}", sys.stderr)

    out = user_path(options.out)
    own = options.notebooks and user_path(options.notebooks)
    try:
        from convlab.site.build import build_site

        lab, pages = options.only != "pages", options.only != "lab"
        build_site(out, NOTEBOOKS, own, lab=lab, pages=pages, progress=progress)
    except ModuleNotFoundError as error:
        raise ConvlabError(
            f'building a site needs {error.name}; in a checkout, get it with: pip install ".[site]"'
        ) from None
    text = f"Wrote {out}. Put it on a web server, or try it with: python -m http.server -d FOLDER"
    return Report(text, {"site": str(out)})
