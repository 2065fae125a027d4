// The widget: Python sends panels of HTML, and the controls in them send small actions back.

const PANELS = ["bar", "tabs", "timeline", "map", "notice", "body", "footer", "inspector"];
const SLOW = 600;
const TYPING_PAUSE = 500;
const ENDED = `<div class="cl-message cl-warning" role="alert">The kernel was restarted or shut down, so \
this workbench no longer answers. Run its cell again, and it offers to restore your work.</div>`;

function render({ model, el }) {
  const root = document.createElement("div");
  root.className = "cl cl-bench";
  root.tabIndex = -1;
  root.innerHTML = PANELS.map((name) => `<div class="cl-${name}-panel"></div>`).join("");
  const hideStill = document.createElement("style");
  hideStill.textContent = `.cl-still-${model.get("_id")} { display: none }`;
  el.append(root, hideStill);

  let awaited = null;
  let timer; // runs until an answer counts as slow
  let hovered = null;
  let reported = null; // the hovered cell as the kernel knows it
  let clicked = null; // the last control's action
  let ended = false;
  let asked = false; // for a download
  const painted = {};

  function send(action) {
    if (ended) return;
    awaited = Math.random().toString(36).slice(2);
    asked ||= action[0] === "download";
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

  /** The second half of a double click would hit whatever has taken the first one's place. */
  function click(control, event) {
    const again = event.detail > 1 || (awaited && control.dataset.act === clicked);
    if (again && !("repeats" in control.dataset)) return;
    send(JSON.parse((clicked = control.dataset.act)));
  }

  function show() {
    // One answer changes several panels, and each of them reports it.
    if (PANELS.every((name) => model.get(`_${name}`) === painted[name])) return;
    keepingFocus(root, () => {
      PANELS.forEach((name, index) => {
        const html = model.get(`_${name}`);
        if (html !== painted[name]) morph(root.children[index], (painted[name] = html));
      });
    });
    root.querySelectorAll(".cl-pane").forEach(settle);
    settleMap(root);
  }

  function rest() {
    root.setAttribute("aria-busy", "false");
    root.classList.remove("cl-waiting");
    clearTimeout(timer);
  }

  function paint() {
    if (ended) return;
    const card = root.querySelector("[data-inspected]");
    show();
    if (!card && awaited) root.querySelector("[data-inspected]")?.scrollIntoView({ block: "nearest" });
    if (model.get("_answered") === awaited) awaited = null;
    if (awaited) return;
    rest();
    root.querySelectorAll("[data-change]").forEach(resetField); // it may have been refused
    const running = root.querySelector("[data-poll]");
    if (running) send(JSON.parse(running.dataset.poll));
    else hover(hovered);
    notebook.settled();
  }

  /** Say that the kernel is gone, and leave on only the controls that need none. */
  function end() {
    ended = true;
    awaited = null;
    rest();
    root.classList.add("cl-gone");
    root.querySelector(".cl-notice-panel").innerHTML = ENDED;
    const local = "[data-zoom], [data-download], [data-copy]";
    root.querySelectorAll(`:is(button, input, select):not(${local})`).forEach((c) => (c.disabled = true));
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
  connectFeatures(on, send);
  connectLecture(root, on);
  connectUploads(root, on, send);
  on("click", "[data-act]", click);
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
  on("click", "[data-link]", async (control) => {
    await navigator.clipboard.writeText(convlabSite.addressOf(control.dataset.link));
    control.textContent = "Copied";
  });
  model.on("msg:custom", (message, [bytes] = []) => {
    // Of a workbench that is shown twice, only the one that asked takes the file.
    if (message.download && asked) downloadFile(message.download, new Blob([bytes]));
    asked = false;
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

  connectKeys(root, send);
  for (const event of ["pointerenter", "focusin"]) {
    root.addEventListener(event, ({ relatedTarget }) => {
      if (!ended && !root.contains(relatedTarget)) model.send({ event: "back" });
    });
  }

  const notebook = keepInNotebook(model, el, {
    flush: () => root.querySelectorAll("[data-change]").forEach((f) => f.value && commit(f)),
    isBusy: () => !!awaited && !root.querySelector("[data-poll]"),
    end,
  });
  mendLateStart(model);

  // Until the widget is on the page, a pane has no size and the widget no cell.
  const sizes = new ResizeObserver(() => {
    root.querySelectorAll(".cl-pane").forEach(settle);
    notebook.attach();
  });
  sizes.observe(root);
  [...PANELS, "answered"].forEach((name) => model.on(`change:_${name}`, paint));
  paint();
  const linked = globalThis.convlabSite?.takeWork();
  if (linked) send(["open_link", linked]);
  return () => {
    sizes.disconnect();
    notebook.close();
    clearTimeout(timer);
  };
}

export default { render };
