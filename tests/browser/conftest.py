import pytest

from tests.browser.lab import running_lab

IMPORTS = "import convlab as cl\nfrom convlab_widgets import explore"


def pytest_addoption(parser):
    parser.addoption("--firefox", action="store_true", help="use Firefox in place of Chromium")


@pytest.fixture(scope="session")
def lab(request):
    with running_lab(request.config.getoption("--firefox")) as started:
        yield started


@pytest.fixture(scope="session")
def _opened(lab):
    with lab.open() as opened:
        yield opened


@pytest.fixture
def notebook(_opened):
    """Four cells, of which the first has run the imports. All tests share the page and kernel."""
    _opened.page.bring_to_front()
    _opened.clear()
    _opened.errors.clear()
    _opened.run(0, IMPORTS)
    yield _opened
    assert _opened.errors == []
