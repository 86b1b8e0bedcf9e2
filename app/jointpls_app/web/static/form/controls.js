// The form's controls, which of them are shown, and the request that they make up.

import { askedBlocks, blocks, refreshBlocks } from "./blocks.js";
import { Columns } from "./columns.js";
import { counted, form, isShown, question, setup } from "./dom.js";
import { controlsOf, label, slotsOf } from "./fields.js";
import { Steps } from "./steps.js";

/** Those that belong to no block, by field. */
export const controls = controlsOf([...form.querySelectorAll("[data-control]")]);

export const allControls = () => [...blocks, { controls }].flatMap((each) => Object.values(each.controls));
export const allSlots = () => allControls().flatMap(slotsOf);
export const shownSlots = () => allSlots().filter(({ element }) => isShown(element));

export function isNeeded({ element }) {
  const anyBlockServes = question() === "predict" && blocks.length > 1;
  return !anyBlockServes && element.dataset.needed.split(" ").includes(question());
}

export function request() {
  const spec = { association: { kind: "association" }, predict: { kind: "predict", model: setup.spec.model } }[question()] ?? {};
  const put = (path, { element, value }) => {
    if (value === undefined || !isShown(element)) return;
    // Without a prototype, since a block may be named "constructor".
    path.slice(0, -1).reduce((holder, part) => (holder[part] ??= Object.create(null)), spec)[path.at(-1)] = value;
  };
  const filled = askedBlocks().filter(({ data }) => data.value);
  for (const block of filled) {
    for (const [option, control] of Object.entries(block.controls)) if (option !== "name") put(block.path(option), control);
  }
  for (const [name, control] of Object.entries(controls)) put(name.split("."), control);
  // A plain object would move names such as "450" to the front.
  if (spec.blocks) spec.blocks = new Proxy(spec.blocks, { ownKeys: () => [...new Set(filled.map(({ name }) => name))] });
  return spec;
}

const hasOutcome = () => controls.outcome.value !== undefined && isShown(controls.outcome.element);
const isMultiblock = () => askedBlocks().length + hasOutcome() > 2;

/** Some fields mean something only beside a certain other. */
function hasAUse(field) {
  if (field.startsWith("cv.") && controls.cv.value === false) return false;
  if (["link", "cv.link"].includes(field)) return isMultiblock() && hasOutcome();
  return field !== "mode" || !isMultiblock();
}

/** The one that is chosen stays, so that the API can say what is wrong with it. */
function offerMethods() {
  for (const option of controls.method.input.options) {
    const applies = setup.blockMethods.includes(option.value) ? isMultiblock() || question() === "several" : !isMultiblock();
    option.hidden = option.disabled = !(applies || option.selected || !option.value);
  }
}

export function refresh() {
  const asked = question();
  const isFor = (element) => element.dataset.for.split(" ").includes(asked);
  refreshBlocks();
  form.querySelector(".more").hidden = !isFor(form.querySelector(".more"));
  document.getElementById("roles").hidden = !controls.samples.value && !isNeeded(controls.samples);
  for (const [field, control] of Object.entries(controls)) {
    control.element.hidden = !isFor(control.element) || !hasAUse(field);
    label(control, asked);
  }
  for (const block of blocks) {
    for (const [option, { element }] of Object.entries(block.controls)) {
      element.hidden = !(block.isAsked && isFor(element) && hasAUse(option) && block.hasAUse(option));
    }
  }
  for (const section of form.querySelectorAll("[data-section]")) {
    section.hidden = !section.querySelector("[data-for]:not([hidden])");
  }
  offerMethods();
  for (const control of allControls()) {
    const optional = control.element.querySelector(":scope > legend > .optional");
    if (optional) optional.hidden = isNeeded(control);
    control.element.classList.toggle("needed", isNeeded(control));
    if (control instanceof Columns) control.offer(controls.samples.layout?.columns ?? null);
    if (control instanceof Steps) control.refresh();
  }
  const set = allControls().filter(
    ({ element, value }) => value !== undefined && element.closest("#advanced") && isShown(element),
  );
  const note = set.length ? `${counted(set.length, "setting")} changed` : "everything here has a default";
  document.getElementById("changed").textContent = `· ${note}`;
}
