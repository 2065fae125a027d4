"""Real JupyterLab in headless Chromium or Firefox, for tests, benchmarks and pictures."""

import contextlib
import itertools
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

PATIENCE = 180  # seconds; generous, since only a failure waits this long
CHROMIUMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
FIREFOXES = ("firefox-esr", "firefox")
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false"},
    "@jupyterlab/apputils-extension/themes": {"adaptive-theme": True},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}


class Bench:
    """One workbench on a page. Each action returns once the kernel has answered it."""

    def __init__(self, root):
        self.root = root
        self.settled()

    def settled(self):
        expect(self.root).to_have_attribute("aria-busy", "false")
        return self

    def find(self, selector):
        return self.root.locator(selector)

    def click(self, name, role="button"):
        self.root.get_by_role(role, name=name, exact=True).first.click()
        return self.settled()

    def tab(self, name):
        return self.click(name, "tab")

    def type(self, label, text):
        field = self.root.get_by_label(label, exact=True)
        if isinstance(text, str):
            field.fill(text)
        else:  # in Firefox, `fill` appends to a number
            field.select_text()
            field.press_sequentially(str(text))
        field.press("Enter")
        return self.settled()

    def choose(self, label, value):
        self.root.get_by_label(label, exact=True).select_option(value)
        return self.settled()


class Notebook:
    """An open notebook whose cells are run one by one."""

    def __init__(self, page, path):
        self.page, self.path = page, path
        self.cells = page.locator(".jp-Notebook .jp-CodeCell")
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(error))

    def command(self, name):
        self.page.evaluate("name => jupyterapp.commands.execute(name).then(() => {})", name)

    def run(self, index, code=None):
        """Run a code cell, with other code if that is given, and return its output area."""
        self.page.evaluate(
            """([index, code]) => {
              const notebook = jupyterapp.shell.currentWidget.content;
              const cell = notebook.widgets.filter((c) => c.model.type === "code")[index];
              if (code !== null) cell.model.sharedModel.setSource(code);
              notebook.activeCellIndex = notebook.widgets.indexOf(cell);
            }""",
            [index, code],
        )
        self.command("notebook:run-cell")
        return self.cells.nth(index).locator(".jp-OutputArea")

    def bench(self, index, code=None):
        output = self.run(index, code)
        expect(output.locator(".cl-bench, [data-mime-type$=stderr]").first).to_be_visible()
        assert output.locator("[data-mime-type$=stderr]").all_inner_texts() == []
        return Bench(output.locator(".cl-bench"))

    def printed(self, code):
        """What some code prints when it is run in the last cell."""
        output = self.run(self.cells.count() - 1, code)
        expect(output.locator(".jp-OutputArea-output").first).to_be_visible()
        return output.inner_text().strip()

    def started(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " === 'idle'"
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
        return self

    def clear(self):
        """Remove the outputs, and the work that the cells remember."""
        self.command("notebook:clear-all-cell-outputs")
        self.page.evaluate(
            """jupyterapp.shell.currentWidget.content.widgets
              .forEach((cell) => cell.model.deleteMetadata("convlab"))"""
        )

    def saved(self, index):
        """Press Ctrl+S wherever the focus is, and return a cell of the file."""
        before = self.path.stat().st_mtime_ns
        self.page.keyboard.press("Control+s")
        return self.cell_on_disk(index, lambda _: self.path.stat().st_mtime_ns != before)

    def cell_on_disk(self, index, is_ready):
        deadline = time.monotonic() + PATIENCE
        while True:
            with contextlib.suppress(nbformat.reader.NotJSONError, FileNotFoundError):
                if is_ready(self._code_cells()[index]):
                    self.page.wait_for_function("!jupyterapp.status.isDirty")
                    return self._code_cells()[index]
            assert time.monotonic() < deadline, "the notebook was not saved as expected"
            self.page.wait_for_timeout(100)

    def _code_cells(self):
        return [cell for cell in nbformat.read(self.path, 4).cells if cell.cell_type == "code"]

    def reload(self):
        """Firefox reports the requests that this cuts short as errors."""
        earlier = len(self.errors)
        self.page.reload()
        self.errors[earlier:] = [e for e in self.errors[earlier:] if "NetworkError" not in str(e)]
        return self.started()

    def session(self, call):
        """Call "restartKernel" or "shutdown"."""
        self.page.evaluate(
            f"jupyterapp.shell.currentWidget.sessionContext.{call}().then(() => {{}})"
        )

    def use_theme(self, theme):
        """Switch to "light" or "dark"."""
        self.page.emulate_media(color_scheme=theme)
        light = str(theme == "light").lower()
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-light", light)
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)


class Lab:
    def __init__(self, browser, folder, address, token):
        self.browser, self.folder, self.address, self.token = browser, folder, address, token
        self._numbers = itertools.count()
        self.is_chromium = browser.browser_type.name == "chromium"

    @contextlib.contextmanager
    def open(self, source=None, cells=4, height=1000, scale=1):
        """A copy of the notebook file `source`, or an empty notebook, with a kernel of its own."""
        name = f"notebook{next(self._numbers)}"
        blank = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell() for _ in range(cells)])
        content = nbformat.read(source, 4) if source else blank
        content.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(content, self.folder / f"{name}.ipynb")
        with self.browser.new_context(
            viewport={"width": 1280, "height": height},
            device_scale_factor=scale,
            permissions=["clipboard-read", "clipboard-write"] * self.is_chromium,
        ) as context:
            context.set_default_timeout(PATIENCE * 1000)
            page = context.new_page()
            page.goto(f"{self.address}/lab/workspaces/{name}/tree/{name}.ipynb?token={self.token}")
            try:
                yield Notebook(page, self.folder / f"{name}.ipynb").started()
            finally:  # only this page's kernels, since another notebook may be open
                page.evaluate(
                    """Promise.all([...jupyterapp.shell.widgets("main")]
                      .map((widget) => widget.sessionContext?.shutdown()))"""
                )


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _configure(home):
    """An environment in which Jupyter reads and writes nothing outside `home`."""
    for plugin, settings in SETTINGS.items():
        file = home / "JUPYTERLAB_SETTINGS_DIR" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    folders = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    folders += ["JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR"]
    return os.environ | {name: str(home / name) for name in folders}


@contextlib.contextmanager
def running_lab(firefox=False):
    """Start a server on a free local port and a browser, and stop both afterwards."""
    names = FIREFOXES if firefox else CHROMIUMS
    executable = next(filter(None, map(shutil.which, names)), None)
    assert executable, f"expected one of {names} on the PATH"
    expect.set_options(timeout=PATIENCE * 1000)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        home, port, token = Path(scratch), _free_port(), secrets.token_hex(16)
        folder, log = home / "work", home / "server.log"
        folder.mkdir()
        command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
        command += ["--expose-app-in-browser", "--ip=127.0.0.1", f"--port={port}"]
        command += ["--ServerApp.port_retries=0", f"--IdentityProvider.token={token}"]
        command += ["--LabApp.extension_manager=readonly"]
        with log.open("w") as sink:
            server = subprocess.Popen(
                command, cwd=folder, env=_configure(home), stdout=sink, stderr=sink
            )
        try:
            deadline = time.monotonic() + PATIENCE
            while "is running at" not in log.read_text():
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            with sync_playwright() as playwright:
                # That channel drives an ordinary Firefox, by WebDriver BiDi.
                kind, channel = (
                    (playwright.firefox, "moz-firefox") if firefox else (playwright.chromium, None)
                )
                browser = kind.launch(executable_path=executable, channel=channel)
                yield Lab(browser, folder, f"http://127.0.0.1:{port}", token)
                browser.close()
        finally:
            server.terminate()
            server.wait(PATIENCE)
