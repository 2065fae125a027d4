// Opens the start page, or the workbench for an address that carries work.
const address = new URL(location.href);
const work = new URLSearchParams(address.hash.slice(1)).get("work");
globalThis.convlabSite = { address: new URL("index.html", address).href, work };

while (!globalThis.jupyterapp) await new Promise((resume) => setTimeout(resume, 50));
const app = globalThis.jupyterapp;
await app.restored;

if (work || !address.searchParams.has("path")) {
  const path = work ? "workbench.ipynb" : "00-start.ipynb";
  const notebook = await app.commands.execute("docmanager:open", { path });
  await notebook.sessionContext.ready;
  if (work) await app.commands.execute("notebook:run-all-cells");
}
