// A table that goes on past its edge says so, with the count of columns that are out of sight.
function showOverflow(scroller) {
  const [corner, ...headings] = scroller.querySelector("tr").cells;
  const start = corner.getBoundingClientRect().right - 1;
  const end = scroller.getBoundingClientRect().right + 1;
  const boxes = headings.map((cell) => cell.getBoundingClientRect());
  const after = boxes.filter((box) => box.right > end).length;
  const before = scroller.scrollLeft > 0 ? boxes.filter((box) => box.left < start).length : 0;
  scroller.parentElement.dataset.more = after ? `+${after} \u2192` : "";
  corner.dataset.before = before ? `\u2190 +${before}` : "";
  // A number that is half under the labels would read as another, so it is not shown.
  const covered = boxes.find((box) => box.left < start && box.right > start + 2);
  scroller.style.setProperty("--covered", `${before && covered ? covered.right - start : 0}px`);
}

const sizes = new ResizeObserver((entries) => {
  for (const { target } of entries) showOverflow(target);
});
function watchTables() {
  for (const scroller of document.querySelectorAll(".wide:not([data-more]) > .scroll")) {
    scroller.parentElement.dataset.more = "";
    scroller.addEventListener("scroll", () => showOverflow(scroller), { passive: true });
    sizes.observe(scroller);
  }
}
watchTables();
new MutationObserver(watchTables).observe(document.body, { childList: true, subtree: true });

// Where the contents have a column of their own, they stand open.
const contents = document.querySelector("#contents details");
if (contents) contents.open = matchMedia("(min-width: 1100px)").matches;
