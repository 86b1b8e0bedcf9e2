// The results of a job: figures, tables and copy buttons. On the job's page they come from the
// API; in report.html, from the data that the file holds. Users' text only ever becomes text nodes.

const PAGE_ROWS = 10;
const PRINT_WIDTH = 860; // before the style sheet shrinks it to the paper
const EXPORT_WIDTH = { narrow: 720, wide: 1040 };
const PLOT_CONFIG = { displayModeBar: false, showTips: false, typesetMath: false };
const HEADINGS = {
  vip: "VIP", p: "p", q: "q", t: "t", u: "u", se: "SE", id: "Name",
  p_skat: "p SKAT", p_skato: "p SKAT-O", q_skat: "q SKAT", q_skato: "q SKAT-O",
};

function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else if (value) made.setAttribute(name, value === true ? "" : value);
  }
  made.append(...children);
  return made;
}

const button = (label, onclick, look = "quiet") =>
  element("button", { type: "button", class: `button small ${look}`, onclick }, label);
const count = (number) => number.toLocaleString("en");
const announce = (text) => (document.getElementById("results-status").textContent = text);

function once(make) {
  let made;
  return () => (made ??= make());
}

// Runs `load`, then `show` unless a later call has overtaken it. A failure is said in `place`.
function latest(place, load, show) {
  let turn = 0;
  const problem = element("p", { class: "notice bad small", role: "alert" });
  return async function run(...request) {
    const mine = ++turn;
    try {
      const loaded = await load(...request);
      if (mine !== turn) return;
      problem.remove();
      await show(loaded);
    } catch (error) {
      problem.replaceChildren(`${error.message} `, button("Try again", () => run(...request)));
      place.append(problem);
    }
  };
}

function save(name, content) {
  const href = content instanceof Blob ? URL.createObjectURL(content) : content;
  element("a", { href, download: name }).click();
}

// Where the content comes from

function fromApi(api) {
  const address = (path, query = {}) => {
    const pairs = Object.entries(query).flatMap(([name, value]) =>
      [value ?? []].flat().map((each) => [name, each]));
    return `${api}/${path}?${new URLSearchParams(pairs)}`;
  };
  async function get(path, query) {
    const response = await fetch(address(path, query)).catch(() => {
      throw new Error("The service does not answer.");
    });
    if (response.ok) return response;
    const problem = await response.json().catch(() => ({}));
    throw new Error(problem.detail ?? `The service answered ${response.status}.`);
  }
  return {
    figure: async (name, options) => (await get(`figures/${name}`, options)).json(),
    choices: (_, option) => option.choices,
    saveDrawn: (view) => save("", address(`figures/${view.name}/data.csv`, chosenIn(view))),
    table: (path) => async (query) => (await get(`tables/${path}`, query)).json(),
    list: async (path) => (await get(`files/${path}`)).text(),
  };
}

function fromReport({ figures, tables, lists }) {
  return {
    // The report holds a limited number of views: give the nearest with the option just changed.
    figure(name, options, changed) {
      const likeness = (view) => Object.entries(chosenIn(view)).reduce(
        (sum, [option, value]) => sum + (options[option] === value) * (option === changed ? 100 : 1), 0);
      return figures[name].reduce((best, view) => (likeness(view) > likeness(best) ? view : best));
    },
    choices: (name, option) => option.choices.filter(({ value }) =>
      figures[name].some((view) => chosenIn(view)[option.name] === value)),
    saveDrawn: (view) => save(`${view.name}.csv`, new Blob([asCsv(view.table)], { type: "text/csv" })),
    table: (path) => pagesOf(tables[path]),
    async list(path) {
      if (path in lists) return lists[path];
      throw new Error(`This list is too long for the report. It is ${path} in the results.`);
    },
  };
}

const chosenIn = (view) => Object.fromEntries(view.options.map(({ name, value }) => [name, value]));

// Searches, sorts and pages rows that are already here, as the API does for the others.
function pagesOf(table) {
  return ({ search, sort, descending, offset, limit }) => {
    const text = search.trim().toLowerCase();
    const rows = table.rows.filter((row) =>
      !text || row.some((cell) => typeof cell === "string" && cell.toLowerCase().includes(text)));
    const place = table.columns.findIndex(({ name }) => name === sort);
    const order = (a, b) => (a === null) - (b === null) || ((a > b) - (a < b)) * (descending ? -1 : 1);
    if (place >= 0) rows.sort((a, b) => order(a[place], b[place]));
    const part = table.total > table.rows.length &&
      `This report holds the top ${count(table.rows.length)} of ${count(table.total)} rows; the result files have all.`;
    return { ...table, rows: rows.slice(offset, offset + limit), total: rows.length, part };
  };
}

function asCsv({ columns, rows }) {
  const cell = (value) => {
    if (typeof value !== "string") return value ?? "";
    const isFormula = /^[=+\-@\t\r]/.test(value) && !/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(value);
    const text = isFormula ? `'${value}` : value;
    return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return [columns.map(({ name }) => name), ...rows].map((row) => `${row.map(cell).join(",")}\n`).join("");
}

// Tables

function written(value, { name, type }, plain) {
  if (value === null) return "";
  if (type === "boolean") return value ? "yes" : "no";
  if (type === "integer") return count(value);
  if (type === "text") return value;
  if (name === "rate" && !plain) return `${Math.round(100 * value)}%`;
  const size = Math.abs(value);
  const text = !size ? "0" : size < 1e-3 ? value.toExponential(1) : size < 999.5 ? value.toPrecision(3) : count(Math.round(value));
  return text.replace(/^-/, "−");
}

function heading(name) {
  if (Object.hasOwn(HEADINGS, name)) return HEADINGS[name];
  return name.replace(/^comp(\d+)$/, "component $1").replaceAll("_", " ").replace(/^\w(?=\w)/, (first) => first.toUpperCase());
}

// `plain` is for a table whose columns are named by the user, and so are shown as they are.
function showTable(place, load, { title, where, sort = null, omit = [], plain = false }) {
  const query = { search: "", where, sort, descending: false, offset: 0, limit: PAGE_ROWS };
  const [head, body] = [element("tr"), element("tbody")];
  const status = element("span", { class: "small muted", role: "status" });
  const ask = (changes) => refresh({ ...Object.assign(query, { offset: 0 }, changes) });
  // A disabled button would drop the keyboard's focus.
  const step = (label, by) => button(label, ({ currentTarget }) =>
    currentTarget.ariaDisabled === "true" || ask({ offset: Math.max(0, query.offset + by) }), "");
  const [previous, next] = [step("Previous", -PAGE_ROWS), step("Next", PAGE_ROWS)];
  let typing;
  const search = element("input", {
    type: "search", placeholder: "Search", maxlength: 200, "aria-label": `Search ${title}`,
    oninput() {
      clearTimeout(typing);
      typing = setTimeout(() => ask({ search: search.value }), 150);
    },
  });

  const refresh = latest(place, load, ({ columns, rows, total, width, part }) => {
    const shown = [...columns.keys()].filter((index) => !omit.includes(columns[index].name));
    const look = ({ type }) => (type === "number" || type === "integer") && "number";
    if (!head.children.length) {
      head.append(...shown.map((index) => {
        const { name, type } = columns[index];
        const largestFirst = type !== "text" && !/^[pq](_|$)/.test(name);
        const onclick = () => ask({ sort: name, descending: query.sort === name ? !query.descending : largestFirst });
        const label = element("button", { type: "button", onclick }, plain ? name : heading(name));
        return element("th", { scope: "col", class: look(columns[index]) }, label);
      }));
    }
    shown.forEach((index, cell) => {
      const sorted = columns[index].name === query.sort;
      head.children[cell].ariaSort = sorted ? (query.descending ? "descending" : "ascending") : null;
    });
    body.replaceChildren(...rows.map((row) => element("tr", {}, ...shown.map((index) => {
      const text = written(row[index], columns[index], plain);
      if (text.length <= 32) return element("td", { class: look(columns[index]) }, text);
      return element("td", { class: "long" }, element("div", { tabindex: text.length > 80 && "0" }, text));
    }))));
    const last = query.offset + rows.length;
    status.textContent = [
      total ? `Rows ${count(query.offset + 1)} to ${count(last)} of ${count(total)}.` : "No rows match.",
      width > columns.length && `The first ${count(columns.length)} of ${count(width)} columns.`,
      part,
    ].filter(Boolean).join(" ");
    previous.ariaDisabled = !query.offset;
    next.ariaDisabled = last >= total;
    previous.hidden = next.hidden = total <= PAGE_ROWS;
  });

  place.append(
    element("div", { class: "row searching small" }, search),
    element("div", { class: "table-scroll", tabindex: "0", role: "group", "aria-label": title },
      element("table", {}, element("thead", {}, head), body)),
    element("div", { class: "row paging" }, status, previous, next),
  );
  return ask({});
}

function listTable(details, source) {
  const table = JSON.parse(details.dataset.table);
  const start = once(() => showTable(details, source.table(table.path), table));
  details.addEventListener("toggle", () => details.open && start());
  if (details.open) start();
}

// Figures

// A strict content security policy refuses Plotly's style elements and style attributes, but
// allows the same rules through the object model. So they are led there before Plotly loads.
function leadStylesThroughObjectModel() {
  const sheet = new CSSStyleSheet();
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
  const mapStyles = "17ae9e42e4fa3e7c06fe95ec91b1119e5a4c05dc79afabe050bbaba88da47580"; // never needed
  document.head.append(
    Object.assign(element("template", { id: "plotly.js-style-global" }), { sheet }),
    element("template", { id: mapStyles }),
  );
  SVGElement.prototype.setAttribute = function (name, value) {
    if (name === "style") this.style.cssText = value;
    else Element.prototype.setAttribute.call(this, name, value);
  };
}

let plotlyLoading;
function loadPlotly() {
  return window.Plotly ?? (plotlyLoading ??= new Promise((resolve, reject) => {
    const onerror = () => {
      plotlyLoading = null;
      reject(new Error("The figures' script could not be loaded."));
    };
    const src = document.querySelector("meta[name=plotly]").content;
    document.head.append(element("script", { src, onload: resolve, onerror }));
  }));
}

// A label, already escaped for Plotly, as up to `most` lines of `room` characters.
function wrapped(label, room, most) {
  const [letters, lines] = [label.match(/&#\d+;|./gsu) ?? [], []];
  while (letters.length > room && lines.length < most - 1) {
    const gap = letters.findLastIndex((letter, index) => index <= room && " _|-".includes(letter));
    lines.push(letters.splice(0, gap > room / 4 ? gap + 1 : room));
  }
  if (letters.length > room) letters.splice(Math.ceil(room / 2) - 1, letters.length - room + 1, "…");
  return [...lines, letters].map((line) => line.join(""));
}

// The figure for a width: labels fitted, and room added for the lines that its legend takes.
function fitted({ plotly }, width) {
  const { data, layout } = structuredClone(plotly);
  const { xaxis, yaxis } = layout;
  if (yaxis.ticktext) {
    const capitals = yaxis.ticktext.every((label) => label.slice(0, 20) === label.slice(0, 20).toUpperCase());
    const room = Math.floor(0.42 * width / (capitals ? 7.4 : 6));
    const labels = yaxis.ticktext.map((label) => wrapped(label, room, room < 24 ? 3 : 2));
    yaxis.ticktext = labels.map((lines) => lines.join("<br>"));
    const tallest = Math.max(...labels.map((lines) => lines.length));
    layout.height = Math.max(layout.height, (xaxis.ticktext ? 150 : 80) + labels.length * (14 * tallest + 7));
  }
  if (xaxis.ticktext && xaxis.tickangle === 0) {
    let end = -Infinity;
    xaxis.ticktext = xaxis.ticktext.map((label, index) => {
      const middle = (xaxis.tickvals[index] - xaxis.range[0]) / (xaxis.range[1] - xaxis.range[0]) * (width - 70);
      if (middle - 3.5 * label.length < end + 3) return "";
      end = middle + 3.5 * label.length;
      return label;
    });
  }
  if (yaxis.scaleanchor || layout.meta?.square) layout.height = Math.min(layout.height, width + 20);
  const names = data.filter((trace) => trace.name && trace.showlegend !== false).map(({ name }) => name);
  if (layout.showlegend ?? names.length > 1) {
    const widths = names.map((name) => 46 + 6.3 * name.replace(/&#\d+;/g, "_").length);
    const oneLine = widths.reduce((sum, each) => sum + each, 0) < width - 40;
    const perLine = Math.max(1, Math.floor((width - 40) / Math.max(...widths)));
    layout.height += 20 * ((oneLine ? 1 : Math.ceil(names.length / perLine)) + Boolean(layout.legend.title.text));
  }
  // On a touch screen a drag should scroll the page.
  const dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom";
  return { data, layout: { ...layout, width, dragmode }, config: PLOT_CONFIG };
}

function showFigure(figure, source) {
  const name = figure.dataset.figure;
  const title = figure.querySelector("h3").textContent;
  const plot = figure.querySelector(".plot");
  const options = element("div", { class: "row options small" });
  const note = element("p", { class: "note small muted" });
  const drawn = element("div", { class: "drawn", hidden: true });
  let view, width;

  function draw(newWidth = plot.clientWidth) {
    if (view && newWidth) return Plotly.react(plot, fitted(view, (width = newWidth)));
  }

  function fillTable() {
    drawn.replaceChildren();
    toggle.ariaExpanded = !drawn.hidden;
    if (!drawn.hidden) showTable(drawn, pagesOf(view.table), { title: `the table of ${title}`, plain: true });
  }

  async function saveImage(format) {
    const sized = fitted(view, EXPORT_WIDTH[figure.matches(".wide") ? "wide" : "narrow"]);
    const size = { width: sized.layout.width, height: sized.layout.height, scale: format === "png" ? 3 : 1 };
    save(`${name}.${format}`, await Plotly.toImage(sized, { format, ...size }));
  }

  const toggle = button("Table", () => {
    drawn.hidden = !drawn.hidden;
    fillTable();
  });
  const exports = element("div", { class: "row exports", role: "group", "aria-label": `Table and downloads of ${title}` },
    toggle,
    button("SVG", () => saveImage("svg")),
    button("PNG", () => saveImage("png")),
    button("CSV", () => source.saveDrawn(view)));

  function select(option) {
    const choices = source.choices(name, option).map(({ value, label }) => new Option(label, value));
    const onchange = () => {
      const wanted = [...options.querySelectorAll("select")].map((each) => [each.name, each.value]);
      refresh(Object.fromEntries(wanted), option.name);
    };
    return element("label", {}, option.label, element("select", { name: option.name, onchange }, ...choices));
  }

  const load = (wanted, changed) => Promise.all([source.figure(name, wanted, changed), loadPlotly()]);
  const refresh = latest(figure, load, async ([loaded]) => {
    if (!view) {
      options.append(...loaded.options.map(select));
      if (loaded.options.length) plot.before(options);
      plot.after(note, exports, drawn);
    }
    view = loaded;
    for (const each of options.querySelectorAll("select")) each.value = chosenIn(view)[each.name];
    note.textContent = view.note;
    fillTable();
    await draw();
    figure.dataset.drawn = new URLSearchParams(chosenIn(view));
  });

  Object.assign(plot, { role: "img", ariaLabel: `${title}. The Table button gives its numbers.` });
  let printing = false;
  new ResizeObserver(() => requestAnimationFrame(() => printing || plot.clientWidth === width || draw())).observe(figure);
  addEventListener("beforeprint", () => (printing = true) && draw(PRINT_WIDTH));
  addEventListener("afterprint", () => (printing = false) || draw());
  return once(() => refresh({}));
}

// Copying

// The clipboard API exists only on https and localhost; elsewhere the older command works.
async function copy(text, beside) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    const area = element("textarea", { class: "by-hand", readonly: true, "aria-label": "Text to copy" }, text);
    beside.after(area);
    area.select();
    if (!document.execCommand("copy")) return false;
    area.remove();
    beside.focus();
    return true;
  }
}

function offerCopy(control, load) {
  let text;
  const ready = async () => (text ??= await load());
  // Some browsers copy only during the click, so the text is fetched on the way to it.
  for (const event of ["pointerenter", "focus"]) control.addEventListener(event, () => ready().catch(() => {}));
  const label = control.firstChild.textContent;
  control.addEventListener("click", latest(control.parentElement, ready, async (loaded) => {
    const done = await copy(loaded, control);
    control.firstChild.textContent = done ? "Copied " : "Press Ctrl+C ";
    announce(done ? "Copied." : "The text is selected. Press Control and C to copy it.");
    setTimeout(() => (control.firstChild.textContent = label), 2500);
  }));
}

function start(results) {
  const embedded = document.getElementById("report-data");
  const source = embedded ? fromReport(JSON.parse(embedded.textContent)) : fromApi(results.dataset.api);
  if (!window.Plotly) leadStylesThroughObjectModel();
  for (const each of results.querySelectorAll("[data-table]")) listTable(each, source);
  for (const each of results.querySelectorAll("[data-copy]")) offerCopy(each, () => source.list(each.dataset.copy));
  for (const each of results.querySelectorAll("[data-copy-text]")) {
    offerCopy(each, () => document.getElementById(each.dataset.copyText).innerText);
  }

  const figures = new Map([...results.querySelectorAll("[data-figure]")].map((each) => [each, showFigure(each, source)]));
  const nearby = new IntersectionObserver(
    (entries) => entries.forEach(({ target, isIntersecting }) => isIntersecting && figures.get(target)()),
    { rootMargin: "600px" },
  );
  async function drawAll() {
    for (const begin of figures.values()) await begin().then(() => new Promise(setTimeout));
  }
  for (const each of figures.keys()) nearby.observe(each);
  // The Tab key would skip the controls of a figure not yet drawn, and printing cannot wait.
  addEventListener("keydown", ({ key }) => ["Tab", "Control", "Meta"].includes(key) && drawAll());
  addEventListener("beforeprint", () => results.querySelectorAll("#warnings, details.block").forEach((each) => (each.open = true)));
  if (embedded) setTimeout(drawAll, 300);
}

const results = document.getElementById("results");
if (results) start(results);
