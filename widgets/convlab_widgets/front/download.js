// Downloads: a file from the kernel, or a figure as it looks, as SVG or PNG.

const LOOK = (
  "fill fill-opacity stroke stroke-width stroke-dasharray stroke-opacity opacity display " +
  "font-family font-size font-weight font-style"
).split(" ");

/** The picture as a file of its own, with the page's styles written into it. */
function standalone(picture, background) {
  const copy = picture.cloneNode(true);
  const twins = copy.querySelectorAll("*");
  picture.querySelectorAll("*").forEach((node, index) => {
    const style = getComputedStyle(node);
    LOOK.forEach((name) => twins[index].style.setProperty(name, style.getPropertyValue(name)));
  });
  copy.setAttribute("style", `background: ${background}`);
  return new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" });
}

async function rasterized(file) {
  const image = new Image();
  image.src = URL.createObjectURL(file);
  await image.decode();
  const scale = Math.min(2, 16000 / Math.max(image.width, image.height));
  const canvas = new OffscreenCanvas(image.width * scale, image.height * scale);
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  return canvas.convertToBlob({ type: "image/png" });
}

function downloadFile(name, file) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(file);
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}

async function download(picture, format, background) {
  const file = standalone(picture, background);
  downloadFile(`convlab.${format}`, format === "png" ? await rasterized(file) : file);
}
