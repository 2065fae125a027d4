"""Photograph the workbench in JupyterLab for the README: python -m scripts.make_picture"""

import io
from pathlib import Path

from PIL import Image

from tests.browser.lab import running_lab

PICTURE = Path(__file__).parents[1] / "docs" / "workbench.png"
GAP = 24


def main() -> None:
    with running_lab() as lab, lab.open(height=1500, scale=1.5) as notebook:
        bench = notebook.bench(0, "from convlab_widgets import explore\nexplore()").click("Step")
        shots = []
        for tab in ("Rewrite", "Follow a cell"):
            bench.tab(tab)
            notebook.page.mouse.move(0, 0)
            shots.append(Image.open(io.BytesIO(bench.root.screenshot())))
    width, height = shots[0].width, max(shot.height for shot in shots)
    picture = Image.new("RGB", (2 * width + GAP, height), "white")
    for index, shot in enumerate(shots):
        picture.paste(shot, (index * (width + GAP), 0))
    picture.save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
