// The form's controls by field, which of them are shown, and the request that they make up.

import { Columns } from "./columns.js";
import { counted, form, setup } from "./dom.js";
import { Input } from "./input.js";
import { Levels } from "./levels.js";
import { Slot } from "./slot.js";
import { Steps } from "./steps.js";

const TYPES = { file: Slot, levels: Levels, column: Columns, columns: Columns, steps: Steps };

export const controls = Object.fromEntries(
  [...form.querySelectorAll("[data-control]")].map((element) => [
    element.dataset.field,
    new (TYPES[element.dataset.control] ?? Input)(element),
  ]),
);

export const question = () => form.elements.question?.value ?? setup.question;
export const isShown = (element) => !element.closest("[hidden]");
export const isNeeded = ({ element }) => element.dataset.needed.split(" ").includes(question());

export const allSlots = () =>
  Object.values(controls).flatMap((each) => each.slots ?? (each instanceof Slot ? [each] : []));
export const shownSlots = () => allSlots().filter(({ element }) => isShown(element));

/** Every value by dotted name, including those that the present question does not ask for. */
export const values = () =>
  Object.fromEntries(Object.entries(controls).map(([name, { value }]) => [name, value]));

export function fill(valueOf) {
  for (const [name, control] of Object.entries(controls)) control.value = valueOf(name) ?? undefined;
}

export function request() {
  const spec = { association: { kind: "association" }, predict: { kind: "predict", model: setup.spec.model } }[question()] ?? {};
  for (const [name, { element, value }] of Object.entries(controls)) {
    if (value === undefined || !isShown(element)) continue;
    const [field, part] = name.split(".");
    spec[field] = part ? { ...spec[field], [part]: value } : value;
  }
  return spec;
}

/** Some fields mean something only beside a certain other. */
function hasAUse(field) {
  if (field.startsWith("cv.") && controls.cv.value === false) return false;
  const [, block, topic] = field.match(/([xy])_(prepare|window|outer)/) ?? [];
  if (!block) return true;
  const groups = controls[`${block}_groups`];
  if (topic === "prepare") return controls[block].value !== undefined;
  if (topic === "outer") return Array.isArray(groups.value);
  const mayBeRegions = ({ value, dataset }) => value && (dataset?.kind ?? "regions") === "regions";
  return [groups.inner, controls[`${block}_genes`]].some(mayBeRegions);
}

export function refresh() {
  const asked = question();
  for (const block of "xy") controls[`${block}_groups`].offer(asked !== "association");
  for (const element of form.querySelectorAll("[data-for]")) {
    const { field = "", for: questions } = element.dataset;
    element.hidden = !questions.split(" ").includes(asked) || !hasAUse(field);
  }
  for (const section of form.querySelectorAll("[data-section]")) {
    section.hidden = !section.querySelector("[data-for]:not([hidden])");
  }
  document.getElementById("roles").hidden = !controls.samples.value && !isNeeded(controls.samples);
  for (const control of Object.values(controls)) {
    const [name, optional] = control.element.querySelectorAll(".name, .optional");
    name.dataset.usual ??= name.textContent;
    name.textContent = JSON.parse(name.dataset.labels)[asked] ?? name.dataset.usual;
    if (optional?.matches(".optional")) optional.hidden = isNeeded(control);
    control.element.classList.toggle("needed", isNeeded(control));
    if (control instanceof Columns) control.offer(controls.samples.layout?.columns ?? null);
    if (control instanceof Steps) control.refresh();
  }
  const set = Object.values(controls).filter(
    ({ element, value }) => value !== undefined && element.closest("#advanced") && isShown(element),
  );
  const note = set.length ? `${counted(set.length, "setting")} changed` : "everything here has a default";
  document.getElementById("changed").textContent = `· ${note}`;
}
