"""Under Pyodide there are no threads, no other processes and few native packages."""

import sys

IN_BROWSER = sys.platform == "emscripten"
