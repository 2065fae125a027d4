import pytest

from convlab.rewrite import RULES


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
