"""From a click in the workbench to its repaint, against an empty widget in the same JupyterLab.

Clicks on the workbench alternate with as many on the empty widget; the figures are medians. After
a pause the kernel has worked a step ahead, and back to back it has not. To time a model of your
own instead of the DeepLab built here, pass its path.
"""

import sys

import numpy as np

import convlab as cl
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


def deeplab():
    """MobileNetV2 at 513×513 with dilated blocks, frozen with its chains and Identity reads."""
    b = cl.Builder()

    def normalized(x, activation=True):
        figures = (np.full(b.shape(x)[-1], value, "float32") for value in (1.1, 0.1, 0.2, 0.9))
        x = b.op("FusedBatchNormV3", x, *(b.op("Identity", value) for value in figures))
        return b.op("Relu6", x) if activation else x

    x = normalized(b.conv(b.input((1, 513, 513, 3)), filters=32, stride=2, padding="SAME"))
    blocks = [(16, 1, 1), (24, 2, 1), (24, 1, 1), (32, 2, 1), *[(32, 1, 1)] * 3]
    for channels, stride, rate in [
        *blocks,
        *[(64, 1, 2)] * 7,
        *[(96, 1, 2)] * 6,
        *[(160, 1, 4)] * 6,
    ]:
        y = normalized(b.conv(x, kernel=1, filters=6 * b.shape(x)[-1]))
        if rate == 1:
            y = b.conv(y, depthwise=True, stride=stride, padding="SAME")
        else:
            paddings, crops = cl.chain_paddings(b.shape(y)[1:3], 3, rate)
            y = b.conv(b.space_to_batch(y, rate, paddings), depthwise=True)
            y = b.batch_to_space(y, rate, crops)
        y = normalized(b.conv(normalized(y), kernel=1, filters=channels), activation=False)
        x = b.add(x, y) if b.shape(x) == b.shape(y) else y
    return b.build(x)


def main(model=None):
    with running_lab() as lab, lab.open(height=1400) as notebook:
        empty = notebook.run(0, EMPTY_WIDGET).locator(".empty")
        if model is None:
            cl.save(deeplab(), model := lab.folder / "deeplab.pb")

        def measure(bench, names, pause):
            ours = bench.root.evaluate(TIMED_CLICKS, [names, pause])
            return ours, empty.evaluate(TIMED_CLICKS, [[""] * len(ours), pause])

        def report(title, runs):
            ours, theirs = (np.median(np.concatenate(times)) for times in zip(*runs))
            print(f"{title:<46}{ours:6.0f} ms, empty {theirs:4.0f} ms, ratio {ours / theirs:5.2f}")

        # Each pace gets examples of its own, so that neither finds the layouts of the other cached.
        paces = {"after a pause": PAUSE, "back to back": 0}
        bench = notebook.bench(1, "from convlab_widgets import explore\nexplore()")
        for examples, (pace, pause) in zip((EXAMPLES[::2], EXAMPLES[1::2]), paces.items()):
            steps = ["Step"] * 4
            runs = [measure(bench.choose("Start from", name), steps, pause) for name in examples]
            report(f"gallery, a step, {pace}", runs)
        runs = [
            measure(bench.choose("Start from", n).click("Step"), TABS, PAUSE) for n in EXAMPLES[:5]
        ]
        report("gallery, another tab", runs)
        bench = notebook.bench(1, f"explore({str(model)!r})")
        nodes = len(cl.load(model).nodes)
        for pace, pause in paces.items():
            report(
                f"DeepLab, {nodes:,} nodes, a step, {pace}", [measure(bench, ["Step"] * 12, pause)]
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
