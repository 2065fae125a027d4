// The map: clicks and keys on its strip and its outline, and the frame around what is in view.

const ROW = "[role=treeitem]";

/** Frame on the strip the nodes that a pane has in view. */
function frameView(pane) {
  const strip = pane.closest(".cl-bench").querySelector(`.cl-map[data-map=${pane.dataset.side}]`);
  if (!strip || !pane.dataset.places) return;
  const frame = pane.getBoundingClientRect();
  const inView = ({ top, bottom, left, right }) =>
    bottom > frame.top && top < frame.bottom && right > frame.left && left < frame.right;
  const places = JSON.parse(pane.dataset.places);
  const boxes = [...pane.querySelectorAll("[data-node]")];
  const seen = boxes.filter((box) => inView(box.getBoundingClientRect()));
  const units = seen.flatMap((box) => places[box.dataset.node]).map((at) => `M${at} 0h1v10h-1z`);
  strip.querySelector(".cl-window path").setAttribute("d", units.join(""));
}

/** After a repaint: frame the view anew, and bring the outline's current row into sight. */
function settleMap(root) {
  root.querySelectorAll(".cl-window path").forEach((path) => path.removeAttribute("d"));
  root.querySelectorAll(".cl-pane").forEach(frameView);
  for (const tree of root.querySelectorAll(".cl-tree")) {
    const row = tree.querySelector("[aria-selected]");
    if (!row || tree.shownPlace === row.dataset.place) continue;
    tree.shownPlace = row.dataset.place;
    if (tree.contains(document.activeElement)) continue; // the user is choosing rows by hand
    const [below, margin] = [row.offsetTop - tree.scrollTop, 3 * row.offsetHeight];
    if (below < margin || below > tree.clientHeight - margin) {
      tree.scrollTop = row.offsetTop - tree.clientHeight / 2;
    }
  }
}

function connectMap(root, on, send) {
  const sideOf = (element) => element.closest("[data-map]").dataset.map;
  // On a tab without a diagram, going somewhere opens the Map tab.
  const go = (...action) => send([...action, !!root.querySelector(".cl-pane")]);
  const lengthOf = (slider) => Number(slider.getAttribute("aria-valuemax")) + 1;

  function onKeys(selector, keysOf) {
    on("keydown", selector, (target, event) => {
      const handle = keysOf(target)[event.key];
      if (!handle || event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
      event.preventDefault();
      event.stopImmediatePropagation(); // elsewhere the arrows take a step
      handle();
    });
  }

  on("click", "[data-go]", (control) => go(...JSON.parse(control.dataset.go)));
  on("click", ".cl-slider", (slider, event) => {
    const { left, width } = slider.getBoundingClientRect();
    go("go_to", sideOf(slider), Math.floor((lengthOf(slider) * (event.clientX - left)) / width));
  });
  onKeys(".cl-slider", (slider) => {
    const by = (distance) => () => go("go_by", sideOf(slider), distance);
    const to = (place) => () => go("go_to", sideOf(slider), place);
    const page = Math.ceil(lengthOf(slider) / 20);
    return {
      ArrowLeft: by(-1),
      ArrowRight: by(1),
      PageUp: by(-page),
      PageDown: by(page),
      Home: to(0),
      End: to(lengthOf(slider) - 1),
    };
  });

  const unfolded = (row) => row.getAttribute("aria-expanded") === "true";
  const level = (row) => Number(row.getAttribute("aria-level"));
  function choose(row) {
    const [group, place] = [row.dataset.group, Number(row.dataset.place)];
    if (group === undefined) send(["choose_row", sideOf(row), place]);
    else send(["fold", sideOf(row), group, !unfolded(row), place]);
  }
  on("click", ROW, choose);
  onKeys(ROW, (row) => {
    const rows = [...row.parentElement.querySelectorAll(ROW)];
    const index = rows.indexOf(row);
    const focus = (other) => () => other?.focus();
    const parent = rows.slice(0, index).findLast((other) => level(other) < level(row));
    const folded = row.getAttribute("aria-expanded") === "false";
    return {
      ArrowUp: focus(rows[index - 1]),
      ArrowDown: focus(rows[index + 1]),
      Home: focus(rows[0]),
      End: focus(rows.at(-1)),
      ArrowLeft: unfolded(row) ? () => choose(row) : focus(parent),
      ArrowRight: folded ? () => choose(row) : focus(unfolded(row) ? rows[index + 1] : row),
      Enter: () => choose(row),
      " ": () => choose(row),
    };
  });
}
