"""Runs in the browser before the kernel: a package is fetched when it is first imported."""

import importlib
import io
import json
import site
import sys
import zipfile

import convlab_browser

_ARCHIVES: dict[str, str] = json.loads(convlab_browser.archives)  # by top-level module


class Fetcher:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        """Finds nothing itself, but leaves the files for the finders that come after it."""
        if name in _ARCHIVES:
            data = convlab_browser.fetch_now(_ARCHIVES[name]).to_bytes()
            zipfile.ZipFile(io.BytesIO(data)).extractall(site.getsitepackages()[0])
            importlib.invalidate_caches()
            del _ARCHIVES[name]


sys.meta_path.insert(0, Fetcher)
