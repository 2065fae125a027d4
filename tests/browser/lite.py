"""A built site, served from a folder of a plain web server, in a browser that reaches no other."""

import contextlib
import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.lab import PATIENCE, Notebook


class Site:
    """`served` has the size of each file that was fetched, and `elsewhere` what was blocked."""

    def __init__(self, browser, folder):
        self.browser, self.folder, self.served, self.elsewhere = browser, folder, {}, []
        served = self.served

        class Handler(SimpleHTTPRequestHandler):
            def copyfile(self, source, target):
                served[self.path] = Path(source.name).stat().st_size
                super().copyfile(source, target)

            def log_message(self, *_):
                pass

        handler = functools.partial(Handler, directory=folder.parent)
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.host = f"http://127.0.0.1:{self.server.server_port}/"
        self.address = f"{self.host}{folder.name}/"

    @contextlib.contextmanager
    def visitor(self, **options):
        """A page in a browser that has never been there."""
        permissions = ["clipboard-read", "clipboard-write"]
        options = {"viewport": {"width": 1280, "height": 1000}, **options}
        with self.browser.new_context(permissions=permissions, **options) as context:
            context.set_default_timeout(PATIENCE * 1000)
            context.route(lambda url: not url.startswith(self.host), self._block)
            yield context.new_page()

    def _block(self, route):
        self.elsewhere.append(route.request.url)
        route.abort()


class LiteNotebook(Notebook):
    """The notebook that is in front."""

    def __init__(self, page, name):
        page.wait_for_function(
            """name => {
              const front = window.jupyterapp?.shell.currentWidget;
              return front?.context?.path === name && front.sessionContext.session?.kernel;
            }""",
            arg=name,
        )
        expect(page.locator("#jupyterlab-splash")).to_have_count(0)
        super().__init__(page, name)
        self.root = page.locator(".jp-NotebookPanel:not(.lm-mod-hidden)")
        self.cells = self.root.locator(".jp-CodeCell")

    @classmethod
    def opened(cls, page, name):
        page.evaluate(
            "path => jupyterapp.commands.execute('docmanager:open', { path }).then(() => {})", name
        )
        return cls(page, name)

    def run_all(self):
        """Run every cell, and return the outputs as they would be saved."""
        self.command("notebook:run-all-cells")
        cells = self.page.evaluate("jupyterapp.shell.currentWidget.context.model.toJSON().cells")
        code = [cell for cell in cells if cell["cell_type"] == "code"]
        return [output for cell in code for output in cell["outputs"]]

    def close(self):
        self.page.evaluate(
            """async () => {
              const front = jupyterapp.shell.currentWidget;
              await front.sessionContext.shutdown();
              front.dispose();
            }"""
        )


@contextlib.contextmanager
def serving(browser, folder):
    site = Site(browser, folder)
    threading.Thread(target=site.server.serve_forever, daemon=True).start()
    try:
        yield site
    finally:
        site.server.shutdown()
        site.server.server_close()
