// A table that goes on past its edge says so, with the count of columns that are out of sight.
function showOverflow(scroller) {
  const edge = scroller.getBoundingClientRect().right + 1;
  const headings = [...scroller.querySelector("tr").cells];
  const hidden = headings.filter((cell) => cell.getBoundingClientRect().right > edge).length;
  scroller.classList.toggle("scrolled", scroller.scrollLeft > 0);
  scroller.parentElement.dataset.more = hidden ? `+${hidden} \u2192` : "";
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
