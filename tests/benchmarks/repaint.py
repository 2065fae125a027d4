"""From a click in the workbench to its repaint, against an empty widget in the same JupyterLab.

Clicks on the workbench alternate with as many on the empty widget; the figures are medians. After
a pause the kernel has worked a step ahead, and back to back it has not.
"""

from pathlib import Path

import numpy as np

import convlab as cl
from tests.benchmarks.timing import Ratio, print_ratios
from tests.browser.lab import running_lab

EXAMPLES = [*(f"classic-{n}" for n in range(1, 6)), "causal", "depthwise", "conv3d", "free-batch"]
TABS = ["Follow a cell", "Values", "Why not?", "Cost", "Keep", "Build", "Rewrite"]
PAUSE = 600  # milliseconds, a quick reader's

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

TIMED_CLICKS = """async (root, [names, pause]) => {
  const times = [];
  for (const name of names) {
    await new Promise((go) => setTimeout(go, pause));
    const buttons = [...root.querySelectorAll("button")];
    const button = buttons.find((b) => !name || b.textContent === name);
    if (button.disabled) break;
    const start = performance.now();
    button.click();
    await new Promise((done) => {
      const answered = new MutationObserver(() => {
        if (root.getAttribute("aria-busy") === "true") return;
        answered.disconnect();
        requestAnimationFrame(() => setTimeout(done));  // after the frame has been painted
      });
      answered.observe(root, { attributeFilter: ["aria-busy"] });
    });
    times.push(performance.now() - start);
  }
  return times;
}"""


def ratios(model):
    with running_lab() as lab, lab.open(height=1400) as notebook:
        empty = notebook.run(0, EMPTY_WIDGET).locator(".empty")

        def measure(bench, names, pause):
            ours = bench.root.evaluate(TIMED_CLICKS, [names, pause])
            return ours, empty.evaluate(TIMED_CLICKS, [[""] * len(ours), pause])

        def ratio(title, runs):
            ours, theirs = (np.median(np.concatenate(times)) for times in zip(*runs))
            return Ratio(title, ours / 1000, "an empty widget", theirs / 1000, 4)

        # Each pace gets examples of its own, so that neither finds the layouts of the other cached.
        paces = {"after a pause": PAUSE, "back to back": 0}
        bench = notebook.bench(1, "from convlab_widgets import explore\nexplore()")
        for examples, (pace, pause) in zip((EXAMPLES[::2], EXAMPLES[1::2]), paces.items()):
            steps = ["Step"] * 4
            runs = [measure(bench.choose("Start from", name), steps, pause) for name in examples]
            yield ratio(f"Gallery, a step, {pace}", runs)
        runs = [
            measure(bench.choose("Start from", n).click("Step"), TABS, PAUSE) for n in EXAMPLES[:5]
        ]
        yield ratio("Gallery, another tab", runs)
        bench = notebook.bench(1, f"explore({str(model)!r})")
        nodes = len(cl.load(model).nodes)
        for pace, pause in paces.items():
            yield ratio(
                f"DeepLab, {nodes:,} nodes, a step, {pace}", [measure(bench, ["Step"] * 12, pause)]
            )


def main(deeplab):
    print_ratios(ratios(Path(deeplab.path).resolve()))
