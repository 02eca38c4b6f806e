export const byId = (id) => document.getElementById(id);

export const dataOf = (name) => JSON.parse(byId(`${name}-data`).textContent);

export function speaker(sentences) {
  return (key, values = {}) => sentences[key].replace(/\{(\w+)\}/g, (_, name) => values[name]);
}

// Children that are strings stay text.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child));
  return made;
}

export const button = (className, onclick, ...children) =>
  element("button", { type: "button", className, onclick }, ...children);

// `cell` gives the <td> of a row and a column.
export function labelledTable(rowLabels, columnLabels, cell) {
  const heading = (scope) => (label) => element("th", { scope }, label);
  const header = element("tr", {}, element("td"), ...columnLabels.map(heading("col")));
  const rows = rowLabels.map((label, row) =>
    element("tr", {}, heading("row")(label), ...columnLabels.map((_, column) => cell(row, column))),
  );
  const table = element("table", {}, element("thead", {}, header), element("tbody", {}, ...rows));
  return element("div", { className: "wide" }, element("div", { className: "scroll" }, table));
}
