// Feature maps: a click or an arrow key chooses a cell, and a click in the diagram a node.

function connectFeatures(on, send) {
  on("click", "[data-point]", (picture, event) => {
    const { top, left, width, height } = picture.getBoundingClientRect();
    const shares = [(event.clientY - top) / height, (event.clientX - left) / width];
    send([...JSON.parse(picture.dataset.point), ...shares]);
  });
  on("keydown", "[data-nudge]", (picture, event) => {
    if (!(event.key in CELL_KEYS) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopImmediatePropagation(); // elsewhere the arrows take a step
    send([...JSON.parse(picture.dataset.nudge), ...CELL_KEYS[event.key]]);
  });
  on("click", ".cl-features [data-node]", (box, event) => {
    event.stopImmediatePropagation(); // elsewhere it opens the node's card
    if (!box.closest(".cl-pane").dragged) send(["show_features", box.dataset.node]);
  });
}
