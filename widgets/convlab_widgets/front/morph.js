// Repainting in place, so that focus, typing and scroll positions survive.

const isField = (node) => node.matches("input, select");

/** The value that the kernel gave a field, whatever has been entered since. */
function givenValue(field) {
  if (field.matches("input")) return field.defaultValue;
  return (field.querySelector("[selected]") ?? field.options[0])?.value ?? "";
}

function resetField(field) {
  if (!field.typing && !field.unsent && field.value !== givenValue(field)) field.value = givenValue(field);
}

function morphElement(old, fresh) {
  // A keyed figure is all the same while its key is, and holds a zoom of its own.
  if (old.dataset.key && old.dataset.key === fresh.dataset.key) return;
  if (old.dataset.key || fresh.dataset.key) {
    const focused = document.activeElement === old;
    old.replaceWith(fresh);
    return focused && fresh.focus({ preventScroll: true });
  }
  const meaning = (field) => `${field.getAttribute("aria-label")}: ${givenValue(field)}`;
  const meant = isField(old) && meaning(old);
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
  if (meant && meant !== meaning(old)) resetField(old);
}

/** Children with a `data-item` are paired by it, wherever they have moved; the others in order. */
function morphChildren(old, fresh) {
  const idOf = (node) => node.dataset?.item;
  const present = [...old.childNodes];
  const named = new Map(present.filter(idOf).map((node) => [idOf(node), node]));
  const unnamed = present.filter((node) => !idOf(node)).values();
  const children = [...fresh.childNodes].map((node) => {
    const twin = idOf(node) ? named.get(idOf(node)) : unnamed.next().value;
    if (twin?.nodeName !== node.nodeName || twin.type !== node.type) return node;
    if (node.nodeType === Node.ELEMENT_NODE) morphElement(twin, node);
    else if (twin.nodeValue !== node.nodeValue) twin.nodeValue = node.nodeValue;
    return twin.parentNode ? twin : node;
  });
  const kept = new Set(children);
  present.filter((node) => !kept.has(node)).forEach((node) => node.remove());
  let next = old.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
}

function morph(panel, html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  morphChildren(panel, template.content);
}

/** Repaint. A control that went or was disabled leaves the focus to what was around it. */
function keepingFocus(root, repaint) {
  const around = [];
  for (let at = document.activeElement; root.contains(at); at = at.parentElement) around.push(at);
  repaint();
  if (!around.length) return;
  const usable = (node) => root.contains(node) && !node.disabled && node.getClientRects().length;
  const heir = [document.activeElement, ...around].find(usable) ?? root;
  if (heir.tabIndex < 0) heir.tabIndex = -1; // again after each repaint, which removes it
  heir.focus({ preventScroll: true });
}
