"""The site's first step, against an empty JupyterLite notebook that imports NumPy."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from convlab.cli.lab import NOTEBOOKS
from convlab.site.build import build_site
from tests.benchmarks.timing import Ratio, megabytes, print_ratios
from tests.browser.lab import CHROMIUMS, PATIENCE
from tests.browser.lite import LiteNotebook, serving

ROUNDS = 3


def first_step(notebook):
    expect(notebook.bench(0).click("Step").find(".cl-step").first).to_contain_text("proved")


def only_numpy(notebook):
    expect(notebook.run(0, "import numpy; print('ready')")).to_contain_text("ready")


def visit(site, action):
    """Seconds and bytes, from a new visitor's first request."""
    with site.visitor() as page:
        site.served.clear()
        start = time.perf_counter()
        page.goto(site.address)
        action(LiteNotebook(page, "00-start.ipynb"))
        return time.perf_counter() - start, sum(site.served.values())


def main(_):
    expect.set_options(timeout=PATIENCE * 1000)
    with tempfile.TemporaryDirectory() as top, sync_playwright() as playwright:
        ours, plain = Path(top, "ours"), Path(top, "plain")
        build_site(ours, NOTEBOOKS, pages=False)
        shutil.copytree(ours, plain)
        (plain / "static/pyodide/viz.js").write_text("export const instance = () => null;")
        executable = next(filter(None, map(shutil.which, CHROMIUMS)))
        browser = playwright.chromium.launch(executable_path=executable)
        with serving(browser, ours) as site, serving(browser, plain) as peer:
            visits = [(*visit(site, first_step), *visit(peer, only_numpy)) for _ in range(ROUNDS)]
    seconds, size, peers_seconds, _ = map(statistics.median, zip(*visits))
    print_ratios(
        [
            Ratio("From the address to a proved step", seconds, "to NumPy", peers_seconds, 2),
            Ratio("Fetched by then, with no compression", size, "the limit", 45e6, 1, megabytes),
        ]
    )
