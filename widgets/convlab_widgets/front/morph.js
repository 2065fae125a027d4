// Repainting in place, so that focus, typing and scroll positions survive.

const isField = (node) => node.matches("input, select");

function morphElement(old, fresh) {
  // A keyed figure is all the same while its key is, and holds a zoom of its own.
  if (old.dataset.key && old.dataset.key === fresh.dataset.key) return;
  if (old.dataset.key || fresh.dataset.key) {
    const focused = document.activeElement === old;
    old.replaceWith(fresh);
    return focused && fresh.focus({ preventScroll: true });
  }
  const value = fresh.value;
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
  if (isField(old) && !old.typing && old.value !== value) old.value = value;
}

function morphChildren(old, fresh) {
  const present = [...old.childNodes];
  const wanted = [...fresh.childNodes];
  wanted.forEach((node, index) => {
    const twin = present[index];
    if (!twin) old.append(node);
    else if (twin.nodeName !== node.nodeName || twin.name !== node.name) twin.replaceWith(node);
    else if (node.nodeType === Node.ELEMENT_NODE) morphElement(twin, node);
    else if (twin.nodeValue !== node.nodeValue) twin.nodeValue = node.nodeValue;
  });
  present.slice(wanted.length).forEach((node) => node.remove());
}

function morph(panel, html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  morphChildren(panel, template.content);
}
