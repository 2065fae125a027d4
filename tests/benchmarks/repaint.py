"""From a click in the workbench to its repaint, against an empty widget in the same JupyterLab.

Clicks on the workbench alternate with as many on the empty widget; the figures are medians.
"""

from pathlib import Path

import numpy as np

import convlab as cl
from tests.benchmarks.timing import Ratio, print_ratios
from tests.browser.lab import running_lab

EXAMPLES = [*(f"classic-{n}" for n in range(1, 6)), "causal", "depthwise", "conv3d", "free-batch"]
TABS = ["Follow a cell", "Values", "Why not?", "Cost", "Keep", "Build", "Rewrite"]
PAUSE = 600  # milliseconds, a quick reader's
DEEPLAB_TARGET = 4

EMPTY_WIDGET = '''import anywidget, traitlets
class Empty(anywidget.AnyWidget):
    _esm = """export default { render({ model, el }) {
      el.innerHTML = "<div class=empty><button>0</button></div>";
      const root = el.firstChild;
      root.onclick = () => { root.setAttribute("aria-busy", "true"); model.send({}) };
      model.on("change:count", () => {
        root.firstChild.textContent = model.get("count");
        root.setAttribute("aria-busy", "false");
      });
    } }"""
    count = traitlets.Int().tag(sync=True)
empty = Empty()
empty.on_msg(lambda *_: setattr(empty, "count", empty.count + 1))
empty'''

# A target is a button's text, or a number: how far along the map's strip to click.
TIMED_CLICKS = """async (root, [targets, pause]) => {
  const times = [];
  for (const target of targets) {
    await new Promise((go) => setTimeout(go, pause));
    const buttons = [...root.querySelectorAll("button")];
    const control = typeof target === "number"
      ? root.querySelector(".cl-slider")
      : buttons.find((button) => !target || button.textContent === target);
    if (control.disabled) break;
    const { left, width } = control.getBoundingClientRect();
    const clientX = left + width * (Number(target) || 0.5);
    const start = performance.now();
    control.dispatchEvent(new MouseEvent("click", { bubbles: true, clientX }));
    await new Promise((done) => {
      const answered = new MutationObserver(() => {
        if (root.getAttribute("aria-busy") === "true") return;
        answered.disconnect();
        done();
      });
      answered.observe(root, { attributeFilter: ["aria-busy"] });
    });
    await new Promise(requestAnimationFrame);
    await new Promise((painted) => setTimeout(painted));
    times.push(performance.now() - start);
  }
  return times;
}"""


def ratios(model):
    with running_lab() as lab, lab.open(height=1400) as notebook:
        empty = notebook.run(0, EMPTY_WIDGET).locator(".empty")

        def measure(bench, targets):
            ours = bench.root.evaluate(TIMED_CLICKS, [targets, PAUSE])
            return ours, empty.evaluate(TIMED_CLICKS, [[""] * len(ours), PAUSE])

        def ratio(title, runs, target=None):
            ours, theirs = (np.median(np.concatenate(times)) / 1000 for times in zip(*runs))
            return Ratio(title, ours, "an empty widget", theirs, target)

        bench = notebook.bench(1, "from convlab_widgets import explore\nexplore()")
        runs = [measure(bench.choose("Start from", name), ["Step"] * 4) for name in EXAMPLES]
        yield ratio("Gallery, a step", runs)
        runs = [measure(bench.choose("Start from", n).click("Step"), TABS) for n in EXAMPLES[:5]]
        yield ratio("Gallery, another tab", runs)

        notebook.run(1, "")
        bench = notebook.bench(2, f"explore({str(model)!r})")
        title = f"DeepLab, {len(cl.load(model).nodes):,} nodes"
        places = np.linspace(0.05, 0.9, 12)  # all apart, so that no layout is found in a cache
        clicks = [
            ("Rewrite", "a click on the map's strip", places.tolist()),
            ("Map", "a click on the strip, in the Map tab", (places + 0.04).tolist()),
            ("Rewrite", "a step, map included", ["Step"] * 12),
            ("Map", "a step, in the Map tab", ["Step"] * 12),
        ]
        for tab, what, targets in clicks:
            yield ratio(f"{title}, {what}", [measure(bench.tab(tab), targets)], DEEPLAB_TARGET)


def main(deeplab):
    print_ratios(ratios(Path(deeplab.path).resolve()))
