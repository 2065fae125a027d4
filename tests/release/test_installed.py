"""convlab as users install it: outside the checkout, with no TensorFlow and no Graphviz."""

import json
import os
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOKEN = "release-test"


def sh(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    """The bin folder of a new environment, and options that run its programs in isolation."""
    home = tmp_path_factory.mktemp(f"from {request.param}")
    source = f"convlab-explorer @ git+{ROOT.as_uri()}"
    if request.param == "wheel":
        sh("uv", "build", "--out-dir", home / "dist", ROOT)  # by way of the source distribution
        (source,) = (home / "dist").glob("*.whl")
    sh("uv", "venv", home / "env")
    sh("uv", "pip", "install", "--python", home / "env", source)
    programs = home / "env" / "bin"
    return programs, {"cwd": home, "env": {"HOME": str(home), "PATH": f"{programs}:{os.defpath}"}}


def test_optimize_repairs_a_model(installed):
    programs, isolated = installed
    code = "import convlab; print(convlab.sample_model('keras_tcn.tflite'))"
    model = sh(programs / "python", "-c", code, **isolated).strip()
    assert not Path(model).is_relative_to(ROOT)
    command = programs / "convlab", "optimize", model, "-o", "fixed.tflite", "--json"
    report = json.loads(sh(*command, **isolated))
    assert report["before"]["chains"] > report["after"]["chains"] == 0


def test_lab_opens_the_start_page_and_a_lesson_runs(installed):
    programs, isolated = installed
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--no-browser", f"--port={port}", f"--IdentityProvider.token={TOKEN}"]
    server = subprocess.Popen([programs / "convlab", "lab", *options], **isolated)
    try:
        with opened(f"http://127.0.0.1:{port}/?token={TOKEN}", server) as page:
            assert "/lab/tree/00-start.ipynb" in page.url
    finally:
        server.terminate()
        server.wait()
    copies = sorted((isolated["cwd"] / "convlab-notebooks").glob("*.ipynb"))
    assert [copy.name for copy in copies] == sorted(n.name for n in ROOT.glob("notebooks/*.ipynb"))
    for notebook in (copies[0], copies[3]):
        sh(programs / "jupyter", "execute", notebook, **isolated)


def opened(url, server):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(240):
        try:
            return direct.open(url)
        except OSError:
            assert server.poll() is None, "convlab lab has stopped"
            time.sleep(0.5)
    raise TimeoutError(url)
