// Puts each error beside its field, with the form's labels in place of the API's names.

import { controls, isShown, shownSlots } from "./controls.js";
import { form, reworded } from "./dom.js";

const labelOf = (element) => element.querySelector(".name").textContent;
const noteOf = (element) => element.querySelector(":scope > .error");
const inputOf = (element) => element.querySelector("select, input:not([hidden]), [tabindex], button");

function elementAt(path) {
  const shown = [...form.querySelectorAll("[data-field]")].filter(isShown);
  for (const parts = path.split("."); parts.length; parts.pop()) {
    const found = shown.find((element) => element.dataset.field === parts.join("."));
    if (found) return found;
  }
  return null;
}

/** For an error that names no field: the column or file that it quotes, or a field that it mentions. */
function culprit({ code, message }) {
  const shown = Object.values(controls).filter(({ element }) => isShown(element));
  const column = shown.findLast(({ names }) => names?.some((name) => message.includes(`"${name}"`)));
  const file = shownSlots().find(({ dataset }) => dataset && message.includes(dataset.filename));
  if (code === "step_cannot_apply" && file) return elementAt(`${file.element.dataset.field}_prepare`);
  // A method goes by its own name, and "samples" is mostly a plain word.
  const names = message.match(/\w+/g).filter((word) => word !== "samples");
  const mentioned = names.map((word) => controls[word === controls.method.value ? "method" : word]).filter((each) => shown.includes(each));
  const isAdvanced = ({ element }) => element.closest("#advanced");
  const setting = mentioned.find((each) => isAdvanced(each) && each.value !== undefined);
  return (column ?? file ?? setting ?? mentioned.find((each) => !isAdvanced(each)))?.element;
}

export function mark(element, message) {
  Object.assign(noteOf(element), { textContent: message, hidden: false });
  if (inputOf(element)?.matches("select, input")) inputOf(element).ariaInvalid = "true";
  for (let fold = element; (fold = fold.parentElement.closest("details")); ) fold.open = true;
}

/** Mark the field of one error, and return its element if there is one. */
export function place({ field, code, message }) {
  const element = field ? elementAt(field) : culprit({ code, message });
  if (!element) return null;
  const leading = field && message.startsWith(field);
  mark(element, leading ? labelOf(element) + reworded(message.slice(field.length)) : reworded(message));
  return element;
}

export function unmark(element) {
  if (noteOf(element)) noteOf(element).hidden = true;
  inputOf(element)?.removeAttribute("aria-invalid");
}

export const unmarkAll = () => form.querySelectorAll("[data-field]").forEach(unmark);

export function focusOn(element) {
  inputOf(element).focus({ preventScroll: true });
  element.scrollIntoView({ block: "center" });
}
