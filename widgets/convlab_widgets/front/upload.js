// Sending a file from the user's computer to the kernel.

const PIECE_BYTES = 2 << 20; // Jupyter's server closes the connection at a message of 10 MB

function base64(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

function connectUploads(root, on, send) {
  const opener = () => root.querySelector("[data-most-bytes]");

  async function upload(action, file) {
    // The first piece is enough for the kernel to refuse a file that is too large.
    const sent = file.size > Number(opener().dataset.mostBytes) ? 0 : file.size;
    for (let start = 0; start === 0 || start < sent; start += PIECE_BYTES) {
      const piece = await base64(file.slice(start, start + PIECE_BYTES));
      send([action, file.name, file.size, start, piece]);
    }
  }

  on("click", "[data-upload]", (control) => {
    const chooser = Object.assign(document.createElement("input"), { type: "file" });
    chooser.accept = control.dataset.accept;
    chooser.onchange = () => upload("upload", chooser.files[0]);
    chooser.click();
  });
  for (const type of ["dragover", "drop"]) {
    root.addEventListener(type, (event) => {
      if (!opener() || !event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      event.stopPropagation();
      if (type === "drop") upload("drop", event.dataTransfer.files[0]);
    });
  }
}
