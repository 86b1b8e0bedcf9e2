// A set of controls by name: the job's, or one block's.

import { Columns } from "./columns.js";
import { Input } from "./input.js";
import { Levels } from "./levels.js";
import { Slot } from "./slot.js";
import { Steps } from "./steps.js";

const TYPES = { file: Slot, levels: Levels, column: Columns, columns: Columns, steps: Steps };

export const controlsOf = (elements) =>
  Object.fromEntries(elements.map((element) => [element.dataset.field, new (TYPES[element.dataset.control] ?? Input)(element)]));

export const slotsOf = (control) => control.slots ?? (control instanceof Slot ? [control] : []);

/** Every value by dotted name, including those that the present question does not ask for. */
export const values = (controls) => Object.fromEntries(Object.entries(controls).map(([name, { value }]) => [name, value]));

export function fill(controls, valueOf) {
  for (const [name, control] of Object.entries(controls)) control.value = valueOf(name) ?? undefined;
}

/** Looks up dotted names in a nested object. */
export const within = (object) => (name) => name.split(".").reduce((holder, part) => holder?.[part], object);

/** Give a control its words for a question, with any {placeholders} filled in. */
export function label({ element }, asked, placeholders = {}) {
  const name = element.querySelector(".name");
  name.dataset.usual ??= name.textContent;
  const words = JSON.parse(name.dataset.labels)[asked] ?? name.dataset.usual;
  name.textContent = words.replace(/\{(\w+)\}/g, (_, key) => placeholders[key]);
}
