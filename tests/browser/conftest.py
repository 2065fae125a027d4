import pytest

from tests.browser.lab import running_lab

IMPORTS = "import convlab as cl\nfrom convlab_widgets import explore"


@pytest.fixture(scope="session")
def lab():
    with running_lab() as started:
        yield started


@pytest.fixture(scope="module")
def _opened(lab):
    with lab.open() as opened:
        yield opened


@pytest.fixture
def notebook(_opened):
    """Four cells, of which the first has run the imports. A module's tests share the kernel."""
    _opened.command("notebook:clear-all-cell-outputs")
    _opened.run(0, IMPORTS)
    yield _opened
    assert _opened.errors == []
