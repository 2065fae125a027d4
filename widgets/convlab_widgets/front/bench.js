// The widget: Python sends panels of HTML, and the controls in them send small actions back.

const PANELS = ["bar", "tabs", "timeline", "map", "notice", "body", "footer", "inspector"];
const SLOW = 600;
const TYPING_PAUSE = 500;
const STEP_KEYS = { ArrowLeft: ["back"], ArrowRight: ["forward"] };

function render({ model, el }) {
  const root = document.createElement("div");
  root.className = "cl cl-bench";
  root.tabIndex = -1;
  root.dataset.lmSuppressShortcuts = "true"; // or JupyterLab would take the keys as commands
  root.innerHTML = PANELS.map((name) => `<div class="cl-${name}-panel"></div>`).join("");
  const hideStill = document.createElement("style");
  hideStill.textContent = `.cl-still-${model.get("_still_id")} { display: none }`;
  el.append(root, hideStill);

  let awaited = null;
  let timer; // runs until an answer counts as slow
  let hovered = null;
  let reported = null; // the hovered cell as the kernel knows it
  const painted = {};

  function send(action) {
    awaited = Math.random().toString(36).slice(2);
    root.setAttribute("aria-busy", "true");
    model.send({ action, id: awaited });
    clearTimeout(timer);
    timer = setTimeout(() => root.classList.add("cl-waiting"), SLOW);
  }

  /** The picture answers at once. The kernel is asked for the sum, one question at a time. */
  function hover(cell) {
    if (cell !== hovered) showCell(root, (hovered = cell));
    if (!awaited && hovered !== reported) send(["remember", "hover", JSON.parse((reported = hovered))]);
  }

  /** Send what was entered, once: after a pause, on Enter, or on leaving the field. */
  function commit(field) {
    if (!field.unsent) return;
    field.unsent = clearTimeout(field.unsent);
    field.typing = false;
    send([...JSON.parse(field.dataset.change), field.value]);
  }

  function pin(cell) {
    hovered = reported = null;
    showCell(root, null);
    send(["pin", cell]);
  }

  function show(htmlOf) {
    const hadFocus = root.contains(document.activeElement);
    PANELS.forEach((name, index) => {
      const html = htmlOf(name);
      if (html !== painted[name]) morph(root.children[index], (painted[name] = html));
    });
    root.querySelectorAll(".cl-pane").forEach(settle);
    settleMap(root);
    const active = document.activeElement;
    if (hadFocus && (!root.contains(active) || active.disabled)) root.focus({ preventScroll: true });
  }

  function paint() {
    show((name) => model.get(`_${name}`));
    if (model.get("_answered") === awaited) awaited = null;
    if (awaited) return;
    root.setAttribute("aria-busy", "false");
    root.classList.remove("cl-waiting");
    clearTimeout(timer);
    const running = root.querySelector("[data-poll]");
    if (running) send(JSON.parse(running.dataset.poll));
    else hover(hovered);
  }

  /** Handle the events of a type that happen inside elements which match a selector. */
  function on(type, selector, handle, options) {
    const listener = (event) => {
      const target = event.target.closest?.(selector);
      if (target && root.contains(target)) handle(target, event);
    };
    root.addEventListener(type, listener, options);
  }

  connectMap(root, on, send);
  connectUploads(on, send);
  on("click", "[data-act]", (control) => send(JSON.parse(control.dataset.act)));
  on("input", "input:not([type=range])", (field) => (field.typing = true));
  on("focusout", "input", (field) => (field.typing = false));
  on("input", "[data-change]", (field) => {
    clearTimeout(field.unsent);
    field.unsent = setTimeout(() => field.value && commit(field), TYPING_PAUSE);
  });
  on("change", "[data-change]", commit);
  on("keydown", "[data-change]", (field, event) => event.key === "Enter" && commit(field));
  on("keydown", "form input", (field, event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // in JupyterLab, Enter does not submit a form by itself
    field.form.requestSubmit();
  });
  on("submit", "form", (form, event) => {
    event.preventDefault();
    send([...JSON.parse(form.dataset.submit), form.querySelector("input").value]);
  });
  on("click", "[data-copy]", async (control) => {
    const code = control.closest("section").querySelector("pre");
    getSelection().selectAllChildren(code); // all that can be done on a page without a clipboard
    await navigator.clipboard?.writeText(code.textContent);
    control.textContent = navigator.clipboard ? "Copied" : "Press Ctrl+C";
  });
  on("click", "[data-download]", (control) => {
    const picture = control.closest("figure").querySelector("svg");
    download(picture, control.dataset.download, getComputedStyle(root).backgroundColor);
  });

  on("pointerdown", ".cl-pane", drag);
  on("wheel", ".cl-pane", wheel, { passive: false });
  on("click", "[data-zoom]", (control) => {
    PANE_TOOLS[control.dataset.zoom](control.closest("figure").querySelector(".cl-pane"));
  });
  on("click", ".cl-pane [data-node]", (box) => {
    const pane = box.closest(".cl-pane");
    if (!pane.dragged) send(["remember", "node", [pane.dataset.side, box.dataset.node]]);
  });
  on("input", ".cl-search", (field) => search(root, field.value));
  for (const [enter, leave] of [
    ["pointerover", "pointerout"],
    ["focusin", "focusout"],
  ]) {
    on(enter, "[data-nodes]", (pointer) => {
      const names = JSON.parse(pointer.dataset.nodes);
      light(root, (box) => names.includes(box.dataset.node));
    });
    on(leave, "[data-nodes]", () => light(root, () => false));
  }

  on("pointerover", "[data-cell]", (cell) => hover(cell.dataset.cell));
  on("pointerout", "[data-cell]", (_, event) => {
    if (!event.relatedTarget?.closest("[data-cell]")) hover(null);
  });
  on("click", "[data-pick]", (cell) => pin(JSON.parse(cell.dataset.pick)));

  on("keydown", ".cl-bench", (_, event) => {
    const { target, key } = event;
    if (target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
    if (key === "Escape") send(["remember", "node", null]);
    else if (target.matches(".cl-pane") && key in PANE_TOOLS) PANE_TOOLS[key](target);
    else if (target.matches(".cl-follow") && key in CELL_KEYS) send(["nudge", ...CELL_KEYS[key]]);
    else if (key in STEP_KEYS && root.querySelector(".cl-chips")) send(STEP_KEYS[key]);
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
  for (const event of ["pointerenter", "pointerleave"]) {
    root.addEventListener(event, () => model.send({ event }));
  }

  // A pane has no size until the widget is on the page.
  const sizes = new ResizeObserver(() => root.querySelectorAll(".cl-pane").forEach(settle));
  sizes.observe(root);
  [...PANELS, "answered"].forEach((name) => model.on(`change:_${name}`, paint));
  paint();
  return () => {
    sizes.disconnect();
    clearTimeout(timer);
  };
}

export default { render };
