// The editor of a block's preparation steps, and its presets.

import { changed, copyOf, setup } from "./dom.js";
import { Input } from "./input.js";
import { Slot } from "./slot.js";

const fingerprint = (steps) => JSON.stringify(steps.map((step) => Object.entries(step).sort()));

export class Steps {
  #options = new WeakMap();

  constructor(element) {
    this.element = element;
    [this.preset, this.editor, this.list] = element.querySelectorAll(".preset, details, ol");
    const [choice, adder] = element.querySelector(".adding").children;
    // On input, which comes before change, so that `refresh` never undoes the choice.
    this.preset.oninput = () => {
      if (this.preset.value === "own") this.editor.open = this.own = true;
      else this.value = setup.presets[this.preset.value];
    };
    adder.onclick = () => {
      this.#add({ step: choice.value });
      changed();
    };
  }

  get slots() {
    const options = [...this.list.children].flatMap((item) => Object.values(this.#options.get(item)));
    return options.filter((option) => option instanceof Slot);
  }

  get value() {
    const steps = [...this.list.children].map((item) => {
      const given = Object.entries(this.#options.get(item))
        .filter(([, option]) => option.value !== undefined && !option.element.hidden)
        .map(([name, option]) => [name, option.value]);
      return { step: item.dataset.step, ...Object.fromEntries(given) };
    });
    return steps.length ? steps : undefined;
  }

  set value(steps) {
    this.own = false;
    this.list.replaceChildren();
    for (const step of steps ?? []) this.#add(step);
  }

  /** Name the preset that the steps amount to, and give each part the path that errors use. */
  refresh() {
    const items = [...this.list.children];
    items.forEach((item, number) => {
      const options = this.#options.get(item);
      item.dataset.field = `${this.element.dataset.field}.${number}`;
      for (const [name, { element }] of Object.entries(options)) {
        element.dataset.field = `${item.dataset.field}.${item.dataset.step}.${name}`;
      }
      if (options.lengths) options.lengths.element.hidden = options.unit.value !== "rpkm";
    });
    const own = fingerprint(this.value ?? []);
    const same = Object.keys(setup.presets).find((name) => fingerprint(setup.presets[name]) === own);
    this.preset.value = (!this.own && same) || "own";
    const names = items.map((item) => item.querySelector(".name").textContent);
    this.editor.firstElementChild.textContent = names.length ? `Steps: ${names.join(" → ")}` : "Steps: none";
  }

  #add(step) {
    const item = copyOf(document.getElementById(`step-${step.step}`));
    const options = {};
    for (const element of item.querySelectorAll("[data-control]")) {
      const option = new (element.dataset.control === "file" ? Slot : Input)(element);
      option.value = step[element.dataset.field];
      options[element.dataset.field] = option;
    }
    this.#options.set(item, options);
    item.querySelector(".earlier").onclick = () => {
      item.after(item.previousElementSibling);
      if (!item.previousElementSibling) this.editor.firstElementChild.focus();
      changed();
    };
    item.querySelector(".remove").onclick = () => {
      item.remove();
      this.editor.firstElementChild.focus();
      changed();
    };
    this.list.append(item);
  }
}
