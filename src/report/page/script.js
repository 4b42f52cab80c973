"use strict";
// The page reads well without this. It adds sorting, copying, the theme switch, and labels that avoid each other.

const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const ascending = heading.getAttribute("aria-sort") !== "ascending";
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");

  const cells = Array.from(body.rows, (row) => row.cells[heading.cellIndex]);
  const unknown = (cell) => cell.classList.contains("unknown");
  const order = (a, b) => (a.dataset.v ? a.dataset.v - b.dataset.v : collator.compare(a.textContent, b.textContent));
  cells.sort((a, b) => unknown(a) - unknown(b) || (ascending ? order(a, b) : order(b, a)));
  for (const cell of cells) body.append(cell.parentElement);
}

async function copyCommand(button) {
  const code = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

function switchTheme() {
  const root = document.documentElement;
  root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
}

function overlap(a, b) {
  const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
  const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
  return Math.max(across, 0) * Math.max(down, 0);
}

// Anchor, dx and dy of the places that a point's name may take, best first. The frontier leaves a point to its right.
const places = [
  ["start", 9, -8], ["end", -9, -8], ["middle", 0, -13], ["start", 12, 4], ["end", -12, 4],
  ["start", 7, 19], ["end", -7, 19], ["middle", 0, 22], ["start", 7, -24], ["start", 7, 33],
];

function placeNames(plot) {
  const names = Array.from(plot.querySelectorAll(".name"));
  const box = (element) => element.getBoundingClientRect();
  const taken = [...names.map((name) => name.previousElementSibling), ...plot.querySelectorAll("text:not(.name)")].map(box);
  for (const { left, top, bottom } of Array.from(plot.querySelectorAll("line.limit"), box)) {
    taken.push({ left: left - 2, right: left + 2, top, bottom });
  }
  const frame = box(plot);
  for (const name of names) {
    const move = ([anchor, dx, dy]) => {
      name.setAttribute("text-anchor", anchor);
      name.setAttribute("dx", dx);
      name.setAttribute("dy", dy);
      return box(name);
    };
    const costs = places.map(move).map((own) => {
      const outside = own.width * own.height - overlap(own, frame);
      return Math.round(taken.reduce((sum, other) => sum + overlap(own, other), outside));
    });
    taken.push(move(places[costs.indexOf(Math.min(...costs))]));
  }
}

// Only plots in sight are measured, as a report may hold hundreds.
const resized = new ResizeObserver((entries) => entries.forEach((entry) => placeNames(entry.target)));
const watchPlots = (scope) => scope.querySelectorAll(".plot").forEach((plot) => resized.observe(plot));
const folded = document.querySelectorAll(".evidence");
folded.forEach((details) => details.addEventListener("toggle", () => watchPlots(details)));
if (folded.length === 0) watchPlots(document);

document.addEventListener("click", ({ target }) => {
  if (target.closest("th")) sortBy(target.closest("th"));
  else if (target.matches(".copy")) copyCommand(target);
  else if (target.matches("#theme")) switchTheme();
});
