// Opens the start page, or a workbench for an address that carries work.
const address = new URL(location.href);
let work = new URLSearchParams(address.hash.slice(1)).get("work");

globalThis.convlabSite = {
  addressOf: (text) => `${new URL("index.html", address)}#${new URLSearchParams({ work: text })}`,
  /** For the first workbench that asks. */
  takeWork: () => ([work, (work = null)])[0],
};

while (!globalThis.jupyterapp) await new Promise((resume) => setTimeout(resume, 50));
const { commands, restored, shell } = globalThis.jupyterapp;
await restored;

// A browser does not load the page again for a link that differs only after the #.
addEventListener("hashchange", ({ newURL }) => newURL.includes("#work=") && location.reload());

// After a reload, the notebook that was in front stays there.
const resumed =
  performance.getEntriesByType("navigation")[0]?.type === "reload" &&
  [...shell.widgets("main")].some((widget) => widget.context);

if (work) {
  history.replaceState(null, "", location.pathname); // or a reload would open it once more
  // A new notebook, so that no work of the visitor's is run or replaced.
  const panel = await commands.execute("notebook:create-new", { kernelName: "python" });
  await panel.context.ready;
  await panel.sessionContext.ready;
  panel.model.cells.get(0).sharedModel.setSource("from convlab_widgets import explore\n\nexplore()");
  await commands.execute("notebook:run-all-cells");
} else if (!resumed && !address.searchParams.has("path")) {
  await commands.execute("docmanager:open", { path: "00-start.ipynb" });
}
