const button = document.getElementById("save");
const status = document.getElementById("status");
const problem = JSON.parse(button.dataset.problem);
const fields = [...document.querySelectorAll("input")];
const cells = fields.filter((field) => field.closest("td"));

// Files opened from disk may share one store, so each exercise is kept under its own problem.
const storeKey = `attncalc ${button.dataset.problem}`;
try {
  JSON.parse(localStorage.getItem(storeKey) ?? "[]").forEach((text, i) => (fields[i].value = text));
} catch {} // a private window may have no store
document.addEventListener("input", () => {
  try {
    localStorage.setItem(storeKey, JSON.stringify(fields.map((field) => field.value)));
  } catch {}
});

// A field holds one number, so a comma in it is a decimal comma.
const typed = (field) => field.value.trim().replace(/(\d)[,\uff0c\u3002](\d)/g, "$1.$2");

// Catches slips of the finger here, since one of them would make the whole file unreadable.
function isArithmetic(text) {
  let form = text.replace(/[\u00b2\u00b3]/g, "^2").normalize("NFKC").toLowerCase().replace(/^[\u2248~=]/, "");
  form = form
    .replace(/\d\s+\.?\d/g, "!")
    .replace(/\s/g, "")
    .replace(/[\u2212\u2013]/g, "-")
    .replace(/sqrt|exp|ln|sin|cos|tanh?|sigmoid|\u221a/g, "f")
    .replace(/(\d+\.?\d*|\.\d+)(e[-+]?\d+)?%?(?![.\d])/g, "n")
    .replace(/infinity|inf|\u221e|pi|\u03c0|e/g, "n");
  for (let before; before !== form; ) {
    before = form;
    form = form.replace(/\([-+]?n\)|fn|n(\*\*|[-+*/\u00d7\u00f7\u00b7^])?-?n/g, "n");
  }
  return /^([-+]?n|\??)$/.test(form);
}

function review(field) {
  const isValid = isArithmetic(typed(field));
  field.setAttribute("aria-invalid", !isValid);
  field.setCustomValidity(isValid ? "" : JSON.parse(button.dataset.invalid));
  return isValid;
}
cells.forEach((field) => field.addEventListener("change", () => review(field)));

document.addEventListener("keydown", (event) => {
  const index = fields.indexOf(event.target);
  if (index < 0 || event.isComposing) return;
  const width = event.target.closest("tr")?.querySelectorAll("input").length ?? 1;
  const move = { Enter: 1, ArrowDown: width, ArrowUp: -width }[event.key];
  if (!move) return;
  event.preventDefault();
  (fields[Math.max(0, index + move)] ?? button).focus();
});

button.addEventListener("click", () => {
  const [invalid] = cells.filter((field) => !review(field));
  if (invalid) return invalid.reportValidity();
  const answers = {};
  for (const table of new Set(cells.map((field) => field.closest("table")))) {
    answers[JSON.parse(table.dataset.id)] = [...table.tBodies[0].rows].map((row) =>
      [...row.querySelectorAll("input")].map((field) => typed(field) || "?"),
    );
  }
  const [name, id] = ["name", "id"].map((key) => document.getElementById(key).value.trim());
  const text = JSON.stringify({ ...problem, student: { name, id }, answers });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text, "\n"], { type: "application/json" }));
  link.download = `${["answers", id || name].filter(Boolean).join("-")}.json`;
  link.click();
  const blanks = cells.filter((field) => !typed(field)).length;
  const said = JSON.parse(button.dataset.saved);
  status.textContent = said.replace("{blanks}", blanks).replace("{file}", () => link.download);
});
