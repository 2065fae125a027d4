import json
import logging
from dataclasses import replace

import pytest

from convlab import limits
from convlab.cli import main
from convlab.cli.arguments import LIMITS
from convlab.rewrite import RULES
from convlab.runtimes.runtime import RUNTIMES
from tests.widgets.driver import UNREAD


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and session.config.getoption("--no-skips"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def forget_own_rules():
    """A rule that one test defines would otherwise show up in the next one's menus."""
    before = dict(RULES)
    yield
    RULES.clear()
    RULES.update(before)


@pytest.fixture(autouse=True)
def hide_optional_runtimes(request, monkeypatch):
    """Only the oracle tests may depend on which of them are installed."""
    if request.path.parent.name != "oracle":
        for name in ("micro", "onnxruntime", "tensorflow"):
            monkeypatch.setitem(RUNTIMES, name, replace(RUNTIMES[name], module="not_installed"))


@pytest.fixture(autouse=True)
def widget_errors():
    """A widget shows an error and carries on, so this fails the test for each that it did not read.

    `Driver.errors` reads those on the page. A test takes any other out of this list itself.
    """
    log = logging.getLogger("convlab_widgets")
    log.setLevel(logging.INFO)
    log.addHandler(UNREAD)
    yield UNREAD.buffer
    unread = list(map(UNREAD.format, UNREAD.buffer))
    UNREAD.buffer.clear()
    assert not unread, "a widget met an error that the test did not expect"


@pytest.fixture
def convlab(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder; return its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for limit in LIMITS:
        monkeypatch.setattr(limits, limit, getattr(limits, limit))

    def run(*arguments):
        status, printed = main(list(map(str, arguments))), capsys.readouterr()
        return (
            status,
            json.loads(printed.out) if "--json" in arguments else printed.out,
            printed.err,
        )

    return run
