"""Photograph the workbench in JupyterLab for the docs: python -m scripts.make_picture"""

import io
from pathlib import Path

from PIL import Image

from tests.browser.lab import running_lab

DOCS = Path(__file__).parents[1] / "docs"
GAP = 24
# A stride and two dilated layers, on a picture of the Mandelbrot set.
ON_A_PICTURE = """
import numpy as np
import convlab as cl

c = np.add.outer(1j * np.linspace(-1.2, 1.2, 96), np.linspace(-2.1, 0.7, 112))
z, steps = 0 * c, np.zeros(c.shape)
for _ in range(24):
    z = np.where(abs(z) < 2, z * z + c, z)
    steps += abs(z) < 2
picture = np.stack([np.cos(steps / 5 + shift) for shift in (2.6, 3.4, 4.2)], -1)
b = cl.Builder(weights="random")
y = b.relu(b.conv(b.input((1, 96, 112, 3), name="picture"), filters=8, stride=2, padding="SAME"))
y = b.relu(b.conv(y, filters=12, dilation=4, padding="SAME"))
y = b.conv(y, filters=18, dilation=8, padding="SAME", name="y")
explore(b.build(y), inputs=picture[None].astype("float32"))
"""


def main() -> None:
    with running_lab() as lab, lab.open(height=1500, scale=1.5) as notebook:
        bench = notebook.bench(0, "from convlab_widgets import explore\nexplore()").click("Step")
        shots = []
        for tab in ("Rewrite", "Follow a cell"):
            bench.tab(tab)
            notebook.page.mouse.move(0, 0)
            shots.append(Image.open(io.BytesIO(bench.root.screenshot())))
        bench = notebook.bench(1, ON_A_PICTURE).tab("Feature maps")
        notebook.page.mouse.move(0, 0)
        maps = Image.open(io.BytesIO(bench.root.screenshot()))
    maps.save(DOCS / "feature-maps.png", optimize=True)
    width, height = shots[0].width, max(shot.height for shot in shots)
    picture = Image.new("RGB", (2 * width + GAP, height), "white")
    for index, shot in enumerate(shots):
        picture.paste(shot, (index * (width + GAP), 0))
    picture.save(DOCS / "workbench.png", optimize=True)


if __name__ == "__main__":
    main()
