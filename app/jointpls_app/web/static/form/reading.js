// Shows how a dataset was read, with the ways to read it otherwise.

import { READING_LABELS, button, counted, make, reworded, setup, size, warningList } from "./dom.js";

const QUESTIONS = { sheet: "Which sheet holds the data?", values: "Which measure should be read?" };
const ASKING = ["sheet_needed", "unknown_sheet", "measure_needed"];
const OTHER = { rows: "columns", columns: "rows" };

function shape({ kind, shape: [rows, columns], preview }, foundIn) {
  if (kind === "samples") return `${counted(rows, "sample")}, ${counted(columns, "column")}`;
  if (kind !== "matrix") return counted(rows, kind === "regions" ? "region" : "pair");
  // Once the orientation is settled, the shape and preview have the samples in rows.
  const samplesIn = preview[0][0] === "sample" ? "rows" : foundIn;
  if (!samplesIn) return `${counted(rows, "row")}, ${counted(columns, "column")}`;
  const [samples, features] = samplesIn === "rows" ? [rows, columns] : [columns, rows];
  return `${counted(samples, "sample")}, ${counted(features, "feature")}`;
}

export function facts(dataset, foundIn) {
  const { kind, spec } = dataset;
  return [
    !["matrix", "samples"].includes(kind) && setup.kindNames[kind],
    dataset.shape && shape(dataset, foundIn),
    spec.sheet && `sheet “${spec.sheet}”`,
    spec.values && `values “${spec.values}”`,
    size(dataset.size_bytes),
  ].filter(Boolean).join(" · ");
}

/** The first cells, the way round that the file has them. */
function firstCells({ filename, preview }, samplesIn) {
  const turned = () => preview[0].map((_, n) => preview.map((row) => row[n]));
  const [header, ...rows] = samplesIn === "columns" ? turned() : preview;
  const line = (tag, cells) => make("tr", {}, cells.map((cell) => make(tag, {}, cell)));
  const head = make("thead", {}, line("th", samplesIn === "columns" ? ["id", ...header.slice(1)] : header));
  const table = make("table", {}, head, make("tbody", {}, rows.map((row) => line("td", row))));
  const properties = { tabIndex: 0, role: "group", ariaLabel: `First cells of ${filename}` };
  return make("div.table-scroll.preview", properties, table);
}

function orientation(samplesIn, reread) {
  const set = (label, where) => button("", label, () => reread({ samples_in: where }));
  const either = ["rows", "columns"].map((where) => set(`In ${where}`, where));
  const parts = samplesIn
    ? [`Each ${samplesIn.slice(0, -1)} is a sample.`, set(`Flip: samples are in ${OTHER[samplesIn]}`, OTHER[samplesIn])]
    : ["The ids will tell where the samples are. Or say:", make("span.row", {}, either)];
  return make("div.row.small", {}, parts);
}

function choices({ code, message }, reread) {
  const listed = ASKING.includes(code) && message.match(/Set (sheet|values) to one of "(.+)"(?: and [\d,]+ more)?\.$/);
  if (!listed) return null;
  const [, option, names] = listed;
  const buttons = names.split('", "').map((name) => button("", name, () => reread({ [option]: name })));
  return [make("p", {}, QUESTIONS[option]), make("div.row", {}, buttons)];
}

function otherReadings({ kind, spec, error }, kinds, reread) {
  const text = () => make("input", { type: "text", placeholder: "Automatic" });
  const choice = (values, name) => make("select", {}, values.map((each) => new Option(name(each), each)));
  const inputs = {
    ...(kinds.length > 1 && { kind: choice(kinds, (each) => setup.kindNames[each]) }),
    sheet: text(),
    id_column: text(),
    ...(!["matrix", "samples"].includes(kind) && { group_column: text() }),
    ...(kind === "matrix" && { samples_in: choice(["", "rows", "columns"], (each) => each || "Automatic") }),
    ...(kind === "matrix" && { values: text(), feature_column: text() }),
  };
  const fields = Object.entries(inputs).map(([name, input]) => {
    input.value = spec[name] ?? "";
    return make("label.field", {}, READING_LABELS[name] ?? "This file holds", input);
  });
  const again = button("", "Read it again", () =>
    reread(Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.value]))),
  );
  const onkeydown = (event) => {
    if (event.key !== "Enter" || !event.target.matches("input")) return;
    event.preventDefault(); // Or the whole job would be submitted.
    again.click();
  };
  const open = ["wrong_kind", "no_positions", "unknown_column", "long_table", "samples_unclear", ...ASKING].includes(error?.code);
  const summary = make("summary", {}, "Read it differently");
  return make("details.small", { open, onkeydown }, summary, make("div.stack", {}, fields, again));
}

/** `foundIn` is where a check found the samples. `reread` takes changed upload parameters. */
export function reading(dataset, { layout, foundIn, kinds, reread }) {
  const { error, kind, spec } = dataset;
  const others = !spec.bim && otherReadings(dataset, kinds, reread);
  if (error) return [choices(error, reread) || make("p.notice.bad.small", {}, reworded(error.message)), others].flat();
  return [
    firstCells(dataset, layout?.samples_in),
    kind === "matrix" && !spec.bim && orientation(layout.samples_in ?? foundIn, reread),
    warningList(dataset.warnings),
    others,
  ];
}
