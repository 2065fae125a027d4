// Keeping the work in the notebook: its still as an output, its record in the cell's metadata.
//
// The kernel cannot do this. JupyterLab forgets at a reload which outputs a kernel may update, and
// running a cell clears all but its metadata. So this writes to JupyterLab's model of the notebook.

const WRITING_PAUSE = 5000; // an output takes a while to render, which clicks should not wait for
const ENDINGS = ["restarting", "autorestarting", "dead"];
const STILL_PANELS = ["body", "footer", "inspector"]; // as in still.py
const BOXES = ".widget-box, .widget-gridbox, .widget-tab-contents, .widget-accordion, .jp-OutputArea";
const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";

const outputsOf = (cell) => Array.from({ length: cell.outputs.length }, (_, i) => cell.outputs.get(i));
// What `cell.outputs.remove` takes off the screen would still be saved.
const removeOutput = (cell, index) => cell.sharedModel.updateOutputs(index, index + 1, []);
const indexOf = (element) => [...element.parentElement.children].indexOf(element);

/** Tells the workbenches of one cell apart, from one run to the next: by output, then by box. */
function slotOf(el, cell) {
  const path = [];
  let at = el;
  for (; !at.matches(".jp-Cell-outputArea > *"); at = at.parentElement) {
    if (at.parentElement.matches(BOXES)) path.unshift(indexOf(at));
  }
  const earlier = outputsOf(cell).slice(0, indexOf(at));
  return [earlier.filter(({ data }) => WIDGET_VIEW in data).length, ...path].join(".");
}

/** JupyterLab's document and cell that an element stands in; nothing in other front ends. */
function placeInNotebook(model, el) {
  const context = model.widget_manager?.context;
  const index = el.closest(".jp-Cell-outputArea")?.closest(".jp-Cell")?.dataset.windowedListIndex;
  const cell = index && context?.model.cells?.get(Number(index));
  return cell?.outputs ? { context, cell, slot: slotOf(el, cell), box: el.closest(".widget-output") } : null;
}

function stillOf(model) {
  const panel = (name, html = model.get(`_${name}`)) =>
    html && `<div class="cl-${name}-panel">${html}</div>`;
  const screen = () => STILL_PANELS.map((name) => panel(name)).join("");
  return `<style>${model.get("_css")}</style>${model.get("_still").replace("<!--screen-->", screen)}`;
}

/** `page` has `flush`, to send what is half typed, `isBusy`, and `end`, for a lost kernel. */
function keepInCell(model, page, { context, cell, slot, box }) {
  const id = model.get("_id");
  const tags = () => outputsOf(cell).map(({ metadata }) => metadata.convlab);
  let timer;
  let saving = false;
  let saveAgain = false; // a save began while an answer was under way

  function writeRecord() {
    const { [slot]: old = "", ...all } = cell.getMetadata("convlab") ?? {};
    const record = model.get("_record");
    if (record === null || record === old) return;
    if (record) all[slot] = record;
    if (Object.keys(all).length) cell.setMetadata("convlab", all);
    else cell.deleteMetadata("convlab");
  }

  function writeStill() {
    clearTimeout(timer);
    if (cell.isDisposed) return;
    const [at = -1, ...stale] = tags().flatMap((tag, i) => (tag?.still === id || tag?.slot === slot ? i : []));
    // The kernel's still can arrive after this has added one.
    stale.reverse().forEach((index) => removeOutput(cell, index));
    const outputs = outputsOf(cell);
    const html = stillOf(model);
    const output = {
      output_type: "display_data",
      data: { "text/html": html, "text/plain": "" },
      metadata: { convlab: { still: id, slot } },
    };
    if (at >= 0 && outputs[at].data["text/html"] !== html) cell.outputs.set(at, output);
    // A workbench inside a box of widgets is displayed without a still.
    else if (at < 0 && outputs.some(({ data }) => WIDGET_VIEW in data)) cell.outputs.add(output);
  }

  function changed() {
    if (cell.isDisposed) return;
    writeRecord();
    clearTimeout(timer);
    timer = setTimeout(writeStill, WRITING_PAUSE);
  }

  function settled() {
    if (!saveAgain || saving || page.isBusy()) return;
    saveAgain = false;
    context.save();
  }

  function onSave(_, state) {
    saving = state === "started";
    if (!saving) return setTimeout(settled);
    page.flush();
    saveAgain = page.isBusy();
    writeStill();
  }

  const signals = [
    [context.saveState, onSave],
    [context.sessionContext.kernelChanged, page.end],
    [context.sessionContext.statusChanged, (_, status) => ENDINGS.includes(status) && page.end()],
  ];
  signals.forEach(([signal, handle]) => signal.connect(handle));
  ["record", "still", ...STILL_PANELS].forEach((name) => model.on(`change:_${name}`, changed));
  writeRecord();
  writeStill();
  return {
    settled,
    close() {
      clearTimeout(timer);
      signals.forEach(([signal, handle]) => signal.disconnect(handle));
      // An Output widget has dropped the workbench, and with no kernel gone, its still goes too.
      const at = box?.isConnected ? tags().findIndex((tag) => tag?.still === id) : -1;
      if (at >= 0) removeOutput(cell, at);
    },
  };
}

/** `attach` is to be called whenever the element may have come onto the page. */
function keepInNotebook(model, el, page) {
  let attached = false;
  let keeper = null;
  const checkKernel = () => el.matches(".jupyter-widgets-disconnected") && page.end();
  model.on("comm_live_update", checkKernel);
  function attach() {
    if (attached || !(el.isConnected || el.closest(".jp-Cell"))) return;
    attached = true;
    const place = placeInNotebook(model, el);
    const record = place?.cell.getMetadata("convlab")?.[place.slot];
    model.send({ event: "shown", keeps: !!place, record });
    keeper = place && keepInCell(model, page, place);
    checkKernel();
  }
  const soon = setTimeout(attach); // a cell that is out of sight is not laid out
  return {
    attach,
    settled: () => keeper?.settled(),
    close() {
      clearTimeout(soon);
      keeper?.close();
    },
  };
}
