"""From a click in the workbench to its repaint, against an empty widget in the same JupyterLab.

Clicks on the workbench alternate with as many on the empty widget; the figures are medians. After
a pause the kernel has worked a step ahead, and back to back it has not. A step worked ahead is
drawn before the kernel answers, so that pace has a row for each of the two moments.
"""

from pathlib import Path

import numpy as np

import convlab as cl
from tests.benchmarks.timing import Ratio, print_ratios
from tests.browser.lab import running_lab

EXAMPLES = [*(f"classic-{n}" for n in range(1, 6)), "causal", "depthwise", "conv3d", "free-batch"]
TABS = ["Follow a cell", "Values", "Why not?", "Cost", "Keep", "Build", "Rewrite"]
PAUSE = 600  # milliseconds, a quick reader's
GALLERY_TARGET, DEEPLAB_TARGET = 1.5, 4
ANSWERED, ON_SCREEN = 0, 1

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
    const painted = () => new Promise((done) => setTimeout(() => done(performance.now() - start)));
    const frame = () => new Promise(requestAnimationFrame);
    const before = root.textContent;
    const start = performance.now();
    button.click();
    const first = frame().then(async () => [root.textContent, await painted()]);
    await new Promise((done) => {
      const answered = new MutationObserver(() => {
        if (root.getAttribute("aria-busy") === "true") return;
        answered.disconnect();
        done();
      });
      answered.observe(root, { attributeFilter: ["aria-busy"] });
    });
    const answered = await frame().then(painted);
    const [text, early] = await first;  // it counts only if the answer changed none of it
    times.push([answered, text !== before && text === root.textContent ? early : answered]);
  }
  return times;
}"""


def ratios(model):
    with running_lab() as lab, lab.open(height=1400) as notebook:
        empty = notebook.run(0, EMPTY_WIDGET).locator(".empty")

        def measure(bench, names, pause):
            ours = bench.root.evaluate(TIMED_CLICKS, [names, pause])
            return ours, empty.evaluate(TIMED_CLICKS, [[""] * len(ours), pause])

        def ratio(title, runs, target=GALLERY_TARGET, moment=ANSWERED):
            ours, theirs = (np.median(np.concatenate(times), axis=0) for times in zip(*runs))
            peer = theirs[ANSWERED] / 1000
            return Ratio(title, ours[moment] / 1000, "an empty widget", peer, target)

        # Each pace gets examples of its own, so that neither finds the layouts of the other cached.
        paces = {"after a pause": PAUSE, "back to back": 0}
        bench = notebook.bench(1, "from convlab_widgets import explore\nexplore()")
        for examples, (pace, pause) in zip((EXAMPLES[::2], EXAMPLES[1::2]), paces.items()):
            steps = ["Step"] * 4
            runs = [measure(bench.choose("Start from", name), steps, pause) for name in examples]
            yield ratio(f"Gallery, a step, {pace}", runs)
            if pause:
                yield ratio("The same, until the step is on screen", runs, moment=ON_SCREEN)
        runs = [
            measure(bench.choose("Start from", n).click("Step"), TABS, PAUSE) for n in EXAMPLES[:5]
        ]
        yield ratio("Gallery, another tab", runs)
        bench = notebook.bench(1, f"explore({str(model)!r})")
        nodes = len(cl.load(model).nodes)
        for pace, pause in paces.items():
            runs = [measure(bench, ["Step"] * 12, pause)]
            yield ratio(f"DeepLab, {nodes:,} nodes, a step, {pace}", runs, DEEPLAB_TARGET)


def main(deeplab):
    print_ratios(ratios(Path(deeplab.path).resolve()))
