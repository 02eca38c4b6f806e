import { button, byId, dataOf, element, labelledTable, speaker } from "./dom.js";
import { cellAt, cellsOf, Matrix } from "./matrices.js";

const data = dataOf("explorer");
const say = speaker(data.sentences);
const panel = byId("panel");
const CELL = "main table[data-id] tbody td:not(.total)";
const tables = new Map(
  [...document.querySelectorAll("table[data-id]")].map((t) => [JSON.parse(t.dataset.id), t]),
);
const matrices = new Map();
let trail = []; // the places from the pinned cell back to the one that is shown

// Built on first use, since a large page has tens of thousands of cells.
function matrixOf(id) {
  if (!matrices.has(id) && tables.has(id)) {
    matrices.set(id, new Matrix(id, data.matrices[id], tables.get(id)));
  }
  return matrices.get(id);
}

const placeOf = (cell) => matrixOf(JSON.parse(cell.closest("table").dataset.id)).placeOf(cell);

// `html` comes from the page's own data, in which the user's text is already escaped.
const notation = (html) => element("span", { innerHTML: html });

function nameOf({ matrix, row, column }) {
  const labels = [matrix.rowLabels[row], matrix.columnLabels[column]];
  if (matrix.isTurned) labels.reverse();
  return element("span", {}, notation(matrix.symbol), `[${labels.join(", ")}]`);
}

// Two matrices may have one letter, so each is told with its step.
const stepOf = (matrix) => element("small", {}, matrix.id.split(":")[0]);

// A source that is not on the page has no rows.
function sourcesOf(place) {
  const parts = place.matrix.sources.map((source) => {
    const matrix = matrixOf(source[0]);
    const part = matrix ? matrix.partFor(source, place) : { rows: [] };
    return part && { ...part, id: source[0] };
  });
  return parts.filter((part) => part);
}

// The terms are the digits that the page shows, so the line claims no more than "about".
function productOf(place, sources) {
  const bracketed = ({ textContent }) => {
    const text = textContent === "\u00b7" ? "0" : textContent;
    return text.startsWith("-") ? `(${text})` : text;
  };
  const [left, right, ...added] = sources.map((part) => cellsOf(part).map(bracketed));
  const terms = [...left.map((text, index) => `${text}\u00d7${right[index]}`), ...added.flat()];
  return [nameOf(place), ` \u2248 ${terms.join(" + ")} \u2248 ${cellAt(place).textContent}`];
}

function arithmeticOf(place, sources) {
  const { matrix } = place;
  const cell = cellAt(place);
  const working = matrix.workings?.[cell.parentElement.rowIndex - 1][cell.cellIndex - 1];
  const shared = (matrix.rowWorkings?.[place.row] ?? []).map((innerHTML) =>
    element("small", { innerHTML }),
  );
  if (working) return [notation(working), ...shared];
  if (matrix.arithmetic === "given") return [say("given")];
  if (cell.matches(".hidden, .zero")) return [say(cell.matches(".zero") ? "no-weight" : "hidden")];
  if (matrix.arithmetic === "copied") return [say("copied")];
  const isWhole = sources.every((part) => part.rows.length);
  if (matrix.arithmetic === "products" && isWhole) return productOf(place, sources);
  return matrix.arithmetic === "worked" ? [] : [say("left-out")];
}

function sourceTable({ matrix, rows, columns, id }) {
  if (!rows.length) return element("p", { className: "note" }, say("elsewhere", { id }));
  const cell = (row, column) => {
    const place = { matrix, row: rows[row], column: columns[column] };
    const { textContent, classList } = cellAt(place);
    const className = [...classList].filter((name) => !["source", "pinned"].includes(name));
    const choose = button("", () => show([...trail, place], true), textContent);
    return element("td", { className: className.join(" ") }, choose);
  };
  const down = rows.map((row) => matrix.rowLabels[row]);
  const across = columns.map((column) => matrix.columnLabels[column]);
  const table = matrix.isTurned
    ? labelledTable(across, down, (row, column) => cell(column, row))
    : labelledTable(down, across, cell);
  const symbol = element("b", {}, notation(matrix.symbol));
  const caption = element("figcaption", {}, symbol, ` ${matrix.name} `, stepOf(matrix));
  return element("figure", {}, caption, table);
}

function trailBar() {
  const steps = trail.slice(0, -1).map((place, index) => {
    const back = () => show(trail.slice(0, index + 1), true);
    return element("li", {}, button("", back, nameOf(place), " ", stepOf(place.matrix)));
  });
  return steps.length ? element("ol", { className: "trail" }, ...steps) : "";
}

function mark(cells, name) {
  for (const cell of document.querySelectorAll(`main .${name}`)) cell.classList.remove(name);
  for (const cell of cells) cell.classList.add(name);
}

function focusCell(cell) {
  for (const other of cell.closest("table").querySelectorAll('[tabindex="0"]')) other.tabIndex = -1;
  cell.tabIndex = 0;
  cell.focus({ preventScroll: true });
  keepInSight(cell);
}

// The style sheet's scroll-padding says how much of the window the panel takes.
function keepInSight(target) {
  const labels = target.closest("tr")?.cells[0];
  if (labels) target.closest(".scroll").style.scrollPaddingLeft = `${labels.offsetWidth}px`;
  target.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// With its heading and labels, where there is room for them.
function showOnPage(cell) {
  cell.closest(".figure").scrollIntoView({ block: "center" });
  focusCell(cell);
}

function show(places, movesFocus) {
  trail = places;
  const place = trail.at(-1);
  const { matrix } = place;
  const sources = sourcesOf(place);
  const close = button("close", letGo, "\u00d7");
  close.ariaLabel = say("close");
  panel.replaceChildren(
    close,
    trailBar(),
    element("h4", {}, nameOf(place), `: ${cellAt(place).textContent}`),
    element("p", { className: "note" }, `${matrix.name} `, notation(matrix.formula), " "),
    element("p", { id: "working" }, ...arithmeticOf(place, sources)),
    sources.length && !trail[1] ? element("p", { className: "note" }, say("sources")) : "",
    element("div", { className: "sources" }, ...sources.map(sourceTable)),
    button("link", () => showOnPage(cellAt(place)), say("on-page")),
  );
  panel.querySelector(".note").append(stepOf(matrix));
  panel.hidden = false;
  panel.scrollTop = 0;
  panel.querySelector(".trail")?.scrollTo(panel.scrollWidth * trail.length, 0);
  mark([trail[0], place].map(cellAt), "pinned");
  mark(sources.filter((part) => part.rows.length).flatMap(cellsOf), "source");
  if (movesFocus) focusPanel();
}

const focusPanel = () => (panel.querySelector("td button") ?? panel).focus({ preventScroll: true });

function letGo() {
  if (panel.hidden) return;
  if (panel.contains(document.activeElement)) focusCell(cellAt(trail[0]));
  panel.hidden = true;
  mark([], "pinned");
  mark([], "source");
}

function pin(cell, movesFocus) {
  show([placeOf(cell)], false);
  focusCell(cell);
  if (movesFocus) focusPanel();
}

// Tab stops once in each table, and the arrow keys move within it.
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") letGo();
  const cell = event.target.closest(CELL);
  if (!cell || !(MOVES[event.key] || ["Enter", " "].includes(event.key))) return;
  event.preventDefault();
  if (!MOVES[event.key]) return pin(cell, true);
  const [down, right] = MOVES[event.key];
  const row = cell.closest("table").rows[cell.parentElement.rowIndex + down];
  const next = row?.cells[cell.cellIndex + right];
  if (next?.matches(CELL)) focusCell(next);
});
document.addEventListener("click", ({ target }) => {
  if (target.closest(CELL)) pin(target.closest(CELL), false);
});
document.addEventListener("focusin", ({ target }) => {
  if (target.matches("main :focus-visible")) keepInSight(target);
});

for (const table of tables.values()) table.querySelector("tbody td").tabIndex = 0;
byId("hint")?.removeAttribute("hidden");
document.documentElement.classList.add("explorable");
