// Keeps a prediction's choice in the browser, so that it outlasts a new run of the cell.
// JupyterLab gives `element`, the output that follows the card.

setTimeout(() => {
  const card = element.closest(".jp-OutputArea")?.querySelector("[data-prediction]");
  if (!card) return;
  const form = card.querySelector("form");
  const key = `convlab prediction ${card.dataset.prediction}`;
  const options = [...form.querySelectorAll("input[type=radio]")];

  // A click must not select the cell, or Shift+Enter would run it again and not the next one.
  form.addEventListener("mousedown", (event) => {
    event.preventDefault();
    event.stopPropagation();
  });
  form.addEventListener("click", (event) => {
    const option = event.target.closest("label")?.control;
    if (!option || option === event.target) return;
    event.preventDefault(); // the label would move the focus
    option.click();
  });
  form.addEventListener("change", (event) => localStorage.setItem(key, event.target.value));
  form.addEventListener("reset", () => localStorage.removeItem(key));
  for (const option of options) option.checked = option.value === localStorage.getItem(key);
});
