const panel = document.getElementById("working");

const tables = new Map(
  [...document.querySelectorAll("table[data-id]")].map((t) => [JSON.parse(t.dataset.id), t]),
);

// A cell's row and column, as if each token were a row. Each is an index and a label.
function placeOf(cell) {
  const table = cell.closest("table");
  const row = [cell.parentElement.rowIndex, cell.parentElement.cells[0].textContent];
  const column = [cell.cellIndex, table.rows[0].cells[cell.cellIndex].textContent];
  return table.dataset.turned ? { row: column, column: row } : { row, column };
}

function light(cell) {
  document.querySelectorAll(".source").forEach((lit) => lit.classList.remove("source"));
  const own = placeOf(cell);
  for (const [id, row, column] of JSON.parse(cell.closest("table").dataset.sources ?? "[]")) {
    const cells = [...(tables.get(id)?.querySelectorAll("tbody td:not(.total)") ?? [])];
    const places = cells.map(placeOf);
    // Rows go by label where they can, since --query leaves some out.
    const byLabel = row !== "all" && places.some((place) => place.row[1] === own[row][1]) ? 1 : 0;
    cells.forEach((other, i) => {
      const inRow = row === "all" || places[i].row[byLabel] === own[row][byLabel];
      const inColumn = column === "all" || places[i].column[0] === own[column][0];
      if (inRow && inColumn) other.classList.add("source");
    });
  }
}

function show(event) {
  const cell = event.target.closest("td[data-working]");
  if (!cell) return;
  panel.textContent = cell.dataset.working;
  light(cell);
}
document.addEventListener("mouseover", show);
document.addEventListener("focusin", show);

// Tab stops once in each table; the arrow keys move within it.
const moves = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
document.addEventListener("keydown", (event) => {
  const cell = event.target.closest("td[data-working]");
  if (!cell || !moves[event.key]) return;
  event.preventDefault();
  const [down, right] = moves[event.key];
  const rows = cell.closest("table").rows;
  let row = cell.parentElement.rowIndex;
  let column = cell.cellIndex;
  let next;
  do {
    next = rows[(row += down)]?.cells[(column += right)];
  } while (next && !next.dataset.working);
  if (!next) return;
  cell.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
});
