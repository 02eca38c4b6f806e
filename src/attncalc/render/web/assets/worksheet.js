import { byId, dataOf, speaker } from "./dom.js";
import { Drafts } from "./drafts.js";
import { isReadable } from "./numbers.js";

const { exercises, sentences } = dataOf("worksheet");
const [sheet, nameField, idField] = ["sheet", "name", "id"].map(byId);
const templates = document.querySelectorAll("template");
const isForClass = exercises.length > 1;
const firstTitle = document.querySelector("h1").textContent;
const tabKey = `attncalc tab ${exercises[0].problem.title}`;

const say = speaker(sentences);
const plain = (text) => text.normalize("NFKC").toLowerCase().replace(/\s/g, "");
const newUnnamed = () => `unnamed:${Math.random().toString(36).slice(2)}`;

let exercise = null;
let drafts = null;
let cells = [];
let owner = newUnnamed();
let wasRestored = false;
let saved = null; // the text and name of the file that was last saved

// The number modulo the count, so that students with consecutive numbers never share an exercise.
function exerciseOf(id) {
  const add = (rest, c) => (rest * 10 + (/\d/.test(c) ? Number(c) : c.codePointAt(0))) % count;
  const count = exercises.length;
  const rest = [...plain(id).replace(/[^\p{L}\p{N}]/gu, "")].reduce(add, 0);
  return exercises[(rest + count - 1) % count];
}

function typedOwner() {
  if (plain(idField.value)) return `id:${plain(idField.value).replace(/^0+(?=.)/, "")}`;
  if (plain(nameField.value)) return `name:${plain(nameField.value)}`;
  return owner.startsWith("unnamed:") ? owner : newUnnamed();
}

function show(next) {
  if (next === exercise) return;
  exercise = next;
  drafts = next && new Drafts(next.problem);
  if (isForClass) {
    sheet.replaceChildren(...(next?.parts ?? []).map((i) => templates[i].content.cloneNode(true)));
  }
  cells = [...sheet.querySelectorAll("input")];
}

function fill(texts) {
  cells.forEach((cell, index) => {
    if (cell.value !== (texts[index] ?? "")) cell.value = texts[index] ?? "";
  });
}

const filledCells = () =>
  Object.fromEntries(cells.map((cell, index) => [index, cell.value]).filter(([, text]) => text));

// Work that has no number yet goes with the name or number that is then typed. Work that has one
// may be someone else's, so the page asks, and its draft stays.
function openTypedOwner() {
  const [next, before] = [typedOwner(), exercise];
  const typed = filledCells();
  const earlier = owner.startsWith("id:") && drafts?.read(owner);
  if (isForClass) show(plain(idField.value) ? exerciseOf(idField.value) : null);
  if (exercise && next !== owner) {
    const draft = drafts.read(next);
    const isNew = !draft && exercise === before && Object.keys(typed).length > 0;
    const hasNumber = owner.startsWith("id:");
    const goesAlong = !hasNumber || (isNew && confirm(say("carry", { who: owner.slice(3) })));
    const carried = goesAlong && exercise === before ? typed : {};
    if (!hasNumber) drafts.remove(owner);
    fill({ ...draft?.cells, ...carried });
    const isEarliersName = !goesAlong && nameField.value === earlier?.name;
    if (isEarliersName || !nameField.value) nameField.value = draft?.name ?? "";
    if (Object.keys(carried).length) drafts.update(next, nameField.value, carried);
    wasRestored = Boolean(draft);
  }
  owner = next;
  refresh();
}

function leave() {
  nameField.value = "";
  idField.value = "";
  fill({});
  owner = newUnnamed();
  wasRestored = false;
  saved = null;
  openTypedOwner();
  nameField.focus();
}

// One for each question.
const answerBlocks = () =>
  [...sheet.querySelectorAll(".beside")].filter((block) => block.querySelector("input"));

function nameOf(cell) {
  const blocks = answerBlocks();
  const number = blocks.findIndex((block) => block.contains(cell)) + 1;
  const name = cell.getAttribute("aria-label");
  return blocks.length > 1 ? say("in-question", { number, name }) : name;
}

function fileText() {
  const problem = structuredClone(exercise.problem);
  const blocks = answerBlocks();
  (problem.questions ?? [problem]).forEach((question, index) => {
    for (const table of blocks[index].querySelectorAll("table")) {
      question.answers[JSON.parse(table.dataset.id)] = [...table.tBodies[0].rows].map((row) =>
        [...row.querySelectorAll("input")].map((cell) => cell.value.trim() || "?"),
      );
    }
  });
  const student = { name: nameField.value.trim(), id: idField.value.trim() };
  return `${JSON.stringify({ ...problem, student })}\n`;
}

function fileName() {
  // A file system allows a name 255 bytes, and a character takes up to four.
  const words = (text) => text.match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
  const title = words(exercise.problem.title);
  while (title.join("-").length > 40 && title.length > 5) title.splice(-5, 1); // its end has its number
  const cut = (parts, most) => [...parts.join("-")].slice(-most).join("");
  const who = words(idField.value.trim() || nameField.value);
  return `${["answers", cut(title, 40), cut(who, 20)].filter(Boolean).join("-")}.json`;
}

function savingStatus() {
  if (!saved) return say(drafts.areKept ? "kept" : "not-kept");
  if (saved.text !== fileText()) return say("changed");
  const count = cells.filter((cell) => /^[?\uff1f]?$/.test(cell.value.trim())).length;
  const parts = [say("saved", saved), count ? say("blanks", { count }) : say("complete")];
  if (!plain(nameField.value)) parts.push(say("no-name"));
  if (!plain(idField.value)) parts.push(say("no-number"));
  return parts.join(" ");
}

function showUnreadable() {
  const isBad = (cell) => cell !== document.activeElement && !isReadable(cell.value);
  for (const cell of cells) cell.setAttribute("aria-invalid", isBad(cell));
  const named = cells.filter(isBad).map((c) => `${c.value} (${nameOf(c)})`);
  byId("unreadable").textContent = named.length
    ? say("unreadable", { cells: named.join("; ") })
    : "";
}

function refresh() {
  const who = `${nameField.value} ${idField.value}`.trim();
  const isOwned = Boolean(exercise) && !owner.startsWith("unnamed:");
  const unnamed = exercise && !who && drafts.latestUnnamed();
  const asking = isForClass ? "type-number" : "whose";
  byId("whose").textContent = say(isOwned ? (wasRestored ? "restored" : "working") : asking, {
    who,
  });
  byId("start").hidden = Boolean(exercise);
  byId("unnamed").hidden = !unnamed || unnamed === owner || Boolean(drafts.read(owner));
  byId("another").hidden = !isOwned;
  byId("delete").hidden = !drafts?.read(owner);
  document.querySelector("footer").hidden = !exercise;
  const title = exercise?.problem.title ?? firstTitle;
  document.querySelector("h1").textContent = title;
  document.querySelector(".running span").textContent = title;
  document.title = title;
  document.querySelectorAll(".running b").forEach((line, index) => {
    line.textContent = [nameField, idField][index].value;
  });
  if (exercise) byId("status").textContent = savingStatus();
  for (const cell of cells) cell.style.minWidth = `${cell.value.length + 1}ch`;
  showUnreadable();
  try {
    sessionStorage.setItem(tabKey, JSON.stringify([owner, nameField.value, idField.value]));
  } catch {} // a reload then asks again whose work it is
}

function takeOtherTabsWork() {
  const draft = drafts?.areKept && drafts.read(owner);
  if (draft) fill(draft.cells);
  refresh();
}

// Up and down keep to the column, and go on into the next table.
function neighbour(cell, down) {
  const rows = [...sheet.querySelectorAll("tr")].filter((row) => row.querySelector("input"));
  const row = cell.closest("tr");
  const column = [...row.querySelectorAll("input")].indexOf(cell);
  const fields = rows[rows.indexOf(row) + down]?.querySelectorAll("input");
  return fields?.[Math.min(column, fields.length - 1)];
}

document.addEventListener("keydown", ({ target, key, isComposing }) => {
  if (isComposing || key !== "Enter" || !target.matches("input")) return;
  if (target === idField) openTypedOwner();
  const fields = [nameField, idField, ...cells];
  fields[fields.indexOf(target) + 1]?.focus();
  if (target === cells.at(-1)) setTimeout(() => byId("save").focus());
});
sheet.addEventListener("keydown", (event) => {
  const down = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!down || event.isComposing || !cells.includes(event.target)) return;
  event.preventDefault();
  neighbour(event.target, down)?.focus();
});
sheet.addEventListener("input", ({ target }) => {
  // A draft that another tab has deleted is written whole again.
  const change = { [cells.indexOf(target)]: target.value };
  drafts.update(owner, nameField.value, drafts.read(owner) ? change : filledCells());
  refresh();
});
sheet.addEventListener("focusout", () => setTimeout(showUnreadable));
for (const field of [nameField, idField]) field.addEventListener("change", openTypedOwner);
byId("start").addEventListener("click", () => (cells[0] ?? idField).focus());
byId("another").addEventListener("click", leave);
byId("delete").addEventListener("click", () => {
  if (!confirm(say("sure"))) return;
  drafts.remove(owner);
  leave();
});
byId("unnamed").addEventListener("click", () => {
  owner = drafts.latestUnnamed();
  takeOtherTabsWork();
});
byId("save").addEventListener("click", () => {
  takeOtherTabsWork();
  drafts.update(owner, nameField.value, {});
  saved = { text: fileText(), file: fileName() };
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([saved.text], { type: "application/json" }));
  link.download = saved.file;
  link.click();
  refresh();
});
addEventListener("storage", ({ key }) => key === drafts?.key(owner) && takeOtherTabsWork());
addEventListener("focus", takeOtherTabsWork);
addEventListener("beforeunload", (event) => {
  const isAtRisk = exercise && !drafts.areKept && saved?.text !== fileText();
  if (isAtRisk && cells.some((cell) => cell.value)) event.preventDefault();
});

// Only a reload goes on without asking.
function start() {
  if (!isForClass) show(exercises[0]);
  try {
    const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
    const remembered = isReload && JSON.parse(sessionStorage.getItem(tabKey));
    if (remembered) [owner, nameField.value, idField.value] = remembered;
  } catch {}
  openTypedOwner();
  wasRestored = Boolean(drafts?.read(owner));
  takeOtherTabsWork();
  document.body.classList.add("scripted");
}
start();
