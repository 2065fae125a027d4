// The map of a sweep: Python sends it as HTML, and a click or a new axis goes back as an action.

function render({ model, el }) {
  const root = document.createElement("div");
  root.className = "cl cl-sweep-map";
  root.dataset.lmSuppressShortcuts = "true"; // or JupyterLab would take the keys as commands
  const hideStill = document.createElement("style");
  hideStill.textContent = `.cl-still-${model.get("_id")} { display: none }`;
  el.append(root, hideStill);

  function send(action) {
    root.setAttribute("aria-busy", "true");
    model.send({ action });
  }

  function paint() {
    morph(root, model.get("_html"));
    root.setAttribute("aria-busy", "false");
  }

  root.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-act]");
    if (button) send(JSON.parse(button.dataset.act));
  });
  root.addEventListener("change", ({ target }) => send(["turn", target.dataset.axis, target.value]));
  model.on("change:_answers", paint);
  paint();
  mendLateStart(model);
  return () => model.off("change:_answers", paint);
}

export default { render };
