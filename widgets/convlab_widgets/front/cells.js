// Hovering in the follow-a-cell picture. Each drawn cell lists the cells that it reads.

const CELL_KEYS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

/** Light up what an output cell reads, in both graphs; with no cell, return to the pinned one. */
function showCell(root, cell) {
  const picture = root.querySelector(".cl-trails");
  if (!picture) return;
  picture.cells ??= new Map([...picture.querySelectorAll("[data-id]")].map((c) => [c.dataset.id, c]));
  const hot = new Set(cell ? picture.querySelectorAll(`[data-cell="${cell}"]`) : []);
  for (const reader of hot) {
    reader.dataset.from?.split(" ").forEach((id) => hot.add(picture.cells.get(id)));
  }
  picture.querySelectorAll(".hot").forEach((other) => other.classList.remove("hot"));
  hot.forEach((other) => other.classList.add("hot"));
  picture.style.setProperty("--hot", [...hot][0]?.firstChild.getAttribute("fill") ?? "");
  picture.classList.toggle("hovering", hot.size > 0);
}
