// Puts each error beside its field, with the form's labels in place of the API's names.

import { askedBlocks, blocks } from "./blocks.js";
import { allControls, controls, shownSlots } from "./controls.js";
import { form, isShown, reworded } from "./dom.js";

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

/** The block that a message speaks of first, by its name or its file's. */
function firstNamed(message) {
  const position = ({ name, data }) => {
    const words = message.split(/[.,:]? /);
    const [byName, at] = [words.indexOf(name), message.indexOf(data.dataset?.filename)];
    const byFile = at < 0 ? -1 : message.slice(0, at).split(" ").length - 1;
    return Math.min(...[byName, byFile].filter((each) => each >= 0));
  };
  return askedBlocks().filter((block) => position(block) < Infinity).sort((a, b) => position(a) - position(b))[0];
}

/** For an error that names no field: the block, column or file that it quotes, or a field that it mentions. */
function culprit({ code, message }) {
  const [, badName] = message.match(/^(?:Two blocks are|A block) named "(.*?)"/) ?? [];
  if (badName) return askedBlocks().findLast(({ name }) => name.toLowerCase() === badName.toLowerCase())?.controls.name.element;
  if (code === "block_too_isolated") return firstNamed(message)?.data.element;
  const shown = allControls().filter(({ element }) => isShown(element));
  const column = shown.findLast(({ names }) => names?.some((name) => message.includes(`"${name}"`)));
  const quoted = shownSlots().filter(({ dataset }) => dataset && message.includes(dataset.filename));
  // "rna.csv" is also found in "mirna.csv".
  const filenames = quoted.map(({ dataset }) => dataset.filename);
  const file = quoted.find((_, n) => !filenames.some((other) => other !== filenames[n] && other.includes(filenames[n])));
  const prepared = code === "step_cannot_apply" && blocks.find(({ data }) => data === file);
  if (prepared) return prepared.controls.prepare.element;
  // A method goes by its own name, and "samples" is mostly a plain word.
  const names = message.match(/blocks\.[\w-]+\.\w+|\w+/g).filter((word) => word !== "samples");
  const fields = names.map((word) => (word === controls.method.value ? "method" : word));
  const mentioned = fields.flatMap((field) => shown.filter(({ element }) => element.dataset.field === field));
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
