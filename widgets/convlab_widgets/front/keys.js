// The keyboard. A key that is pressed in the workbench is not JupyterLab's, save for shortcuts.

const STEP_KEYS = { ArrowLeft: ["back"], ArrowRight: ["forward"] };
const NODE_KEYS = { Enter: 0, n: 1, p: -1 };

/** Such as Ctrl+S, but none of those that edit text, which JupyterLab would apply to cells. */
function isAppShortcut({ keyCode, ctrlKey, metaKey, altKey, shiftKey }) {
  const letter = String.fromCharCode(keyCode); // which is Latin on any keyboard
  const editing = shiftKey ? "Z" : "ACVXYZ";
  return (ctrlKey || metaKey) && !altKey && /[A-Z]/.test(letter) && !editing.includes(letter);
}

/** The box so many places after the one whose card is open; at first, the one that matters. */
function boxFrom(pane, inspected, distance) {
  const top = (box) => box.getBoundingClientRect().top;
  const boxes = [...pane.querySelectorAll("[data-node]")].sort((a, b) => top(a) - top(b));
  const at = boxes.findIndex((box) => box.dataset.node === inspected);
  if (at >= 0) return boxes.at((at + distance) % boxes.length);
  const marked = (selector) => boxes.find((box) => box.matches(selector));
  return marked(".lit, .focus") ?? marked(MARKED) ?? boxes[0];
}

/** The action that a key stands for, or what it does in the browser; nothing for other keys. */
function keyMeaning(root, { target, key, ctrlKey, metaKey, altKey, shiftKey }, send) {
  const inspected = root.querySelector("[data-inspected]")?.dataset.inspected;
  const act = (action) => () => send(action);
  if (key === "Escape" && inspected) return act(["remember", "node", null]);
  if (target.matches("input, select") || altKey) return null;
  if (ctrlKey || metaKey) {
    const history = { z: shiftKey ? "redo" : "undo", y: "redo" }[key.toLowerCase()];
    return history && act([history]);
  }
  if (target.matches(".cl-pane") && key in PANE_TOOLS) return () => PANE_TOOLS[key](target);
  if (target.matches(".cl-pane") && key in NODE_KEYS) {
    const box = boxFrom(target, inspected, NODE_KEYS[key]);
    return () => {
      light(root, (other) => other === box);
      centre(target, [box]);
      send(["remember", "node", [target.dataset.side, box.dataset.node]]);
    };
  }
  if (target.matches(".cl-follow") && key in CELL_KEYS) return act(["nudge", ...CELL_KEYS[key]]);
  return key in STEP_KEYS && root.querySelector(".cl-chips") && act(STEP_KEYS[key]);
}

function connectKeys(root, send) {
  root.addEventListener("keydown", (event) => {
    // Once the kernel is gone, Shift+Enter may run the cell.
    if (isAppShortcut(event) || (root.matches(".cl-gone") && event.key === "Enter")) return;
    event.stopPropagation();
    const handle = !event.defaultPrevented && keyMeaning(root, event, send);
    if (!handle) return;
    event.preventDefault();
    handle();
  });
}
