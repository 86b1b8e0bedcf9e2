// A text box, choice or switch, as a JSON value. Whether a value is allowed is for the API to say.

function number(text) {
  const value = Number(text);
  return text !== "" && Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value : text;
}

function list(text) {
  try {
    if (text.startsWith("[")) return JSON.parse(text);
  } catch {
    return text;
  }
  return text.split(/[\s,;]+/).filter(Boolean).map(number);
}

const PARSERS = {
  text: (text) => text,
  number,
  list,
  numbers: (text) => (/[,;[]/.test(text) ? list(text) : number(text)),
};

export class Input {
  constructor(element) {
    this.element = element;
    this.type = element.dataset.control;
    this.input = element.querySelector("input, select");
    this.initial = this.input.querySelector("[selected]")?.value ?? "";
  }

  /** Undefined while it is at its default. */
  get value() {
    const { input, type } = this;
    if (type === "switch") return input.checked === input.defaultChecked ? undefined : input.checked;
    const text = input.value.trim();
    if (text === this.initial) return undefined;
    return type === "choice" ? text : PARSERS[type](text);
  }

  set value(value) {
    const { input, type } = this;
    if (type === "switch") input.checked = typeof value === "boolean" ? value : input.defaultChecked;
    else if (!Array.isArray(value)) input.value = value ?? this.initial;
    else if (value.some(Array.isArray)) input.value = JSON.stringify(value);
    // The comma keeps a list of one apart from a number.
    else input.value = value.join(", ") + (type === "numbers" && value.length === 1 ? "," : "");
  }
}
