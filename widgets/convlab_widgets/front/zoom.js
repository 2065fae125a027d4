// Zoom, pan and search in the diagrams. A pane holds one <svg>, which is moved by a transform.

const READABLE = 0.8;
const DRAG_PIXELS = 4;
const MARKED = ".centre, .site, .wrong, .added, .removed, .changed";

function place(pane, { x, y, scale }) {
  pane.view = { x, y, scale };
  pane.querySelector("svg").style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  frameView(pane);
}

function fit(pane, least = 0) {
  const { width, height } = pane.querySelector("svg").viewBox.baseVal;
  const whole = Math.min(1, pane.clientWidth / width, pane.clientHeight / height);
  const scale = Math.max(whole, least);
  const x = (pane.clientWidth - width * scale) / 2;
  place(pane, { x, y: 0, scale });
  return scale === whole;
}

function centre(pane, nodes) {
  if (!nodes.length) return;
  const frame = pane.getBoundingClientRect();
  const boxes = [...nodes].map((node) => node.getBoundingClientRect());
  const low = (side) => Math.min(...boxes.map((box) => box[side]));
  const high = (side) => Math.max(...boxes.map((box) => box[side]));
  const across = frame.left + frame.width / 2 - (low("left") + high("right")) / 2;
  const middle = frame.top + frame.height / 2 - (low("top") + high("bottom")) / 2;
  const down = Math.max(middle, frame.top + 8 - low("top"));
  const { x, y, scale } = pane.view;
  const spare = frame.height - pane.querySelector("svg").viewBox.baseVal.height * scale;
  place(pane, { x: x + across, y: Math.min(0, Math.max(spare, y + down)), scale });
}

/** Show a new diagram whole if that is readable, and otherwise the nodes that matter. */
function settle(pane) {
  if (pane.view || !pane.clientWidth) return;
  if (fit(pane, READABLE)) return;
  const focused = pane.querySelectorAll(".focus");
  const marked = focused.length ? focused : pane.querySelectorAll(MARKED);
  centre(pane, marked.length ? marked : [pane.querySelector(".node")]);
}

function zoom(pane, factor, atX = pane.clientWidth / 2, atY = pane.clientHeight / 2) {
  const { x, y, scale } = pane.view;
  const by = Math.min(4, Math.max(0.02, scale * factor)) / scale;
  place(pane, { x: atX - (atX - x) * by, y: atY - (atY - y) * by, scale: scale * by });
}

const pan = (pane, x, y) => place(pane, { ...pane.view, x: pane.view.x + x, y: pane.view.y + y });

const PANE_TOOLS = {
  "+": (pane) => zoom(pane, 1.25),
  "-": (pane) => zoom(pane, 0.8),
  0: (pane) => fit(pane),
  ArrowLeft: (pane) => pan(pane, 40, 0),
  ArrowRight: (pane) => pan(pane, -40, 0),
  ArrowUp: (pane) => pan(pane, 0, 40),
  ArrowDown: (pane) => pan(pane, 0, -40),
};

function drag(pane, start) {
  let last = start;
  pane.dragged = false;
  const move = (event) => {
    const distance = Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY);
    pane.dragged ||= distance > DRAG_PIXELS;
    if (!pane.dragged) return;
    pan(pane, event.clientX - last.clientX, event.clientY - last.clientY);
    last = event;
  };
  window.addEventListener("pointermove", move);
  const end = () => window.removeEventListener("pointermove", move);
  window.addEventListener("pointerup", end, { once: true });
}

function wheel(pane, event) {
  if (!event.ctrlKey && !event.metaKey) return; // a plain wheel scrolls the notebook
  event.preventDefault();
  const { left, top } = pane.getBoundingClientRect();
  zoom(pane, Math.exp(-event.deltaY / 300), event.clientX - left, event.clientY - top);
}

/** Outline the boxes that pass a test, and return the first of each pane. */
function light(root, test) {
  return [...root.querySelectorAll(".cl-pane")].map((pane) => {
    const boxes = [...pane.querySelectorAll("[data-node]")];
    return [pane, boxes.filter((box) => box.classList.toggle("lit", test(box)))[0]];
  });
}

function search(root, words) {
  const wanted = words.trim().toLowerCase();
  const matches = (box) => !!wanted && box.firstChild.textContent.toLowerCase().includes(wanted);
  for (const [pane, first] of light(root, matches)) if (first) centre(pane, [first]);
}
