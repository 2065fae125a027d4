// JupyterLite's kernel takes this file for Pyodide. Python cannot wait for a promise in an import
// or a drawing, so what needs one is made ready here.
import { loadPyodide as loadPlain } from "./pyodide.mjs";
import { instance } from "./viz.js";

const here = new URL(".", import.meta.url).href;
const text = async (name) => (await fetch(here + name)).text();

// A worker may wait for a request.
function fetchNow(name) {
  const request = new XMLHttpRequest();
  request.open("GET", here + name, false);
  request.responseType = "arraybuffer";
  request.send();
  if (request.status !== 200) throw new Error(`${name}: ${request.status} ${request.statusText}`);
  return request.response;
}

export async function loadPyodide(options) {
  const [pyodide, graphviz, importer, archives] = await Promise.all([
    loadPlain(options), instance(), text("first_use.py"), text("first-use.json"),
  ]);
  const toSvg = (dot) => graphviz.renderString(dot, { format: "svg" });
  pyodide.registerJsModule("convlab_browser", { archives, fetch_now: fetchNow, to_svg: toSvg });
  pyodide.runPython(importer, { globals: pyodide.toPy({}), filename: "first_use.py" });
  // Jedi sets this limit while the kernel starts. Pyodide would take the rise for 2,000 frames in
  // use, and Hypothesis, which sets a limit of its own, could not run.
  pyodide.runPython("__import__('sys').setrecursionlimit(3000)");
  return pyodide;
}
