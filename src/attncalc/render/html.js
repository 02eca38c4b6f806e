const panel = document.getElementById("working");

function show(event) {
  const cell = event.target.closest("td[data-working]");
  if (cell) panel.textContent = cell.dataset.working;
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
