// Building elements. Text is always set as text, never as markup.

export const form = document.getElementById("job");
export const setup = JSON.parse(form.dataset.setup);
export const READING_LABELS = {
  sheet: "Sheet of the workbook",
  id_column: "Column with the ids",
  group_column: "Column with the genes or groups",
  values: "Measure, or columns with the values",
  feature_column: "Column with the features, in a long table",
  samples_in: "Samples are in",
};

/** `make("p.small", {id: "a"}, "text")`. Children that are null, false or undefined are skipped. */
export function make(description, properties = {}, ...children) {
  const [tag, ...classes] = description.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const button = (style, label, onclick) =>
  make(`button.button.small${style}`, { type: "button", onclick }, label);

let copies = 0;

/** A copy of one of the page's templates, with ids of its own. */
export function copyOf(template) {
  const copy = template.content.firstElementChild.cloneNode(true);
  const prefix = `copy${++copies}-`;
  for (const element of [copy, ...copy.querySelectorAll("*")]) {
    for (const attribute of element.attributes) {
      attribute.value = attribute.value.replaceAll("__", prefix);
    }
  }
  return copy;
}

export const question = () => form.elements.question?.value ?? setup.question;
export const isShown = (element) => !element.closest("[hidden]");
export const changed = () => form.dispatchEvent(new Event("change"));
export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(bytes || 1) / 3));
  return `${(bytes / 1000 ** power).toFixed(power > 1 ? 1 : 0)} ${["bytes", "kB", "MB", "GB"][power]}`;
}

/**
 * A message with the form's labels in place of the API's names. Only a block's fields and names
 * with an underscore are replaced, since others may be plain words. Quoted text and file names are
 * the user's.
 */
export function reworded(message) {
  return message.replace(/"[^"]*"|(?<![\w.-])(?:blocks\.[\w-]+\.\w+|[a-z]+(?:_[a-z]+)+)(?![\w=-]|\.\w)/g, (word) => {
    const field = form.querySelector(`[data-field="${CSS.escape(word)}"] .name`);
    const label = field?.textContent ?? READING_LABELS[word];
    return label ? `“${label}”` : word;
  });
}

export function warningList(warnings) {
  const items = warnings.map(({ message }) => make("li", {}, reworded(message)));
  return items.length > 0 && make("div.notice.warn.small", {}, make("ul.plain", {}, items));
}
