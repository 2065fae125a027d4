// For a lecture: the workbench in the whole window, and the cell picture in motion.

const FLIGHT = 900; // milliseconds that a cell takes to its next place
const DEALING = 1800; // over which the phases of one stage set out, at most
const BREATH = 500; // between two stages
const STILL_STAGE = 2000; // how long a stage is shown where nothing may move

/** The top layer is the one way out of a notebook's cell that leaves the widget in its place. */
function setFullWindow(root, full) {
  root.popover = full ? "manual" : null;
  if (full) root.showPopover();
  root.querySelector("[data-full]").focus({ preventScroll: full });
}

const cornerOf = (cell) => ["x", "y"].map((axis) => Number(cell.firstChild.getAttribute(axis)));

/** The transform that puts one cell where another is. */
function onto(cell, other) {
  const [[x, y], [u, v]] = [cornerOf(cell), cornerOf(other)];
  return `translate(${u - x}px, ${v - y}px)`;
}

const appear = (element, delay, duration) =>
  element.animate({ opacity: [0, 1] }, { delay, duration, fill: "backwards" });

/** Each cell comes from the one that it copies, phase after phase. Returns how long that takes. */
function deal(stage, sourcesOf, start) {
  const colourOf = (cell) => cell.firstChild.getAttribute("fill");
  const phases = [...new Set([...stage.children].map(colourOf))];
  const gap = Math.min(FLIGHT / 2, DEALING / phases.length);
  for (const cell of stage.children) {
    const [delay, [source]] = [start + gap * phases.indexOf(colourOf(cell)), sourcesOf(cell)];
    appear(cell, delay, source ? 1 : FLIGHT);
    const flight = { delay, duration: FLIGHT, easing: "ease-in-out" };
    if (source) cell.animate({ transform: [onto(cell, source), "none"] }, flight);
  }
  return FLIGHT + gap * (phases.length - 1);
}

/** Copies of the window and the filter meet in each lit sum; then the other sums fill in. */
function convolve(stage, sourcesOf, start) {
  const cells = [...stage.children];
  const meeting = { delay: start, duration: 1.5 * FLIGHT, easing: "ease-in" };
  cells.forEach((cell, index) => {
    const lit = cell.matches(".lit");
    appear(cell, start + meeting.duration + (lit ? 0 : (FLIGHT * index) / cells.length), 150);
    for (const source of lit ? sourcesOf(cell) : []) {
      const copy = stage.appendChild(source.cloneNode(true));
      Object.keys(copy.dataset).forEach((key) => delete copy.dataset[key]);
      copy.classList.add("cl-copy");
      copy.animate({ transform: ["none", onto(copy, cell)], opacity: [1, 1] }, meeting);
    }
  });
  return meeting.duration + FLIGHT;
}

function reveal(stage, _, start) {
  appear(stage, start, 0);
  return STILL_STAGE;
}

/** Lay out the whole film at once as animations, so that pausing them pauses all. */
function startFilm(picture, narration) {
  const cells = new Map([...picture.querySelectorAll("[data-id]")].map((c) => [c.dataset.id, c]));
  const sourcesOf = (cell) => cell.dataset.from?.split(" ").map((id) => cells.get(id)) ?? [];
  const at = (time, act) => (picture.animate(null, { duration: time }).onfinish = act);
  const still = matchMedia("(prefers-reduced-motion: reduce)").matches;
  let time = BREATH;
  for (const stage of picture.querySelectorAll("[data-stage]")) {
    const show = still ? reveal : "window" in stage.dataset ? convolve : deal;
    at(time - BREATH, () => picture.isConnected && (narration.textContent = stage.dataset.stage));
    time += show(stage, sourcesOf, time) + 2 * BREATH;
  }
  at(time - BREATH, () => {
    picture.querySelectorAll(".cl-copy").forEach((copy) => copy.remove());
    delete picture.dataset.film;
  });
}

function togglePlay(control) {
  const figure = control.closest("figure");
  const picture = figure.querySelector(".cl-follow");
  const { film } = picture.dataset;
  if (!film) startFilm(picture, figure.querySelector(".cl-narration"));
  for (const animation of film ? picture.getAnimations({ subtree: true }) : []) {
    if (film === "playing") animation.pause();
    else animation.play();
  }
  picture.dataset.film = film === "playing" ? "paused" : "playing";
}

function connectLecture(root, on) {
  on("click", "[data-play]", togglePlay);
  on("click", "[data-full]", () => setFullWindow(root, !root.popover));
  on("keydown", ".cl-bench", (_, { key }) => {
    const hasCard = root.querySelector("[data-inspected]"); // Escape closes that first
    if (key === "Escape" && root.popover && !hasCard) setFullWindow(root, false);
  });
}
