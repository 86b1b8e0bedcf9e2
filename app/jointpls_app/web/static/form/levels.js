// A block's group maps: genes, then any pathways around them.

import { copyOf } from "./dom.js";
import { Slot } from "./slot.js";

export class Levels {
  #outer = [];

  constructor(element) {
    this.element = element;
    this.inner = new Slot(element);
    this.holder = element.querySelector(".outer");
    this.adder = element.querySelector(".add");
    this.adder.onclick = () => {
      this.#add().box.querySelector("button").focus();
      this.adder.hidden = true;
    };
  }

  get slots() {
    return this.holder.hidden ? [this.inner] : [this.inner, ...this.#outer];
  }

  get value() {
    const ids = this.slots.map((slot) => slot.value).filter(Boolean);
    return ids.length > 1 ? ids : ids[0];
  }

  set value(value) {
    const [inner, ...outer] = [value].flat();
    this.inner.value = inner;
    for (const id of outer) this.#add().value = id;
  }

  /** Offer another level once those so far are filled, and give each the path that errors use. */
  offer(nested) {
    this.holder.hidden = !nested || !this.inner.value;
    this.adder.hidden = this.holder.hidden || !this.slots.every((slot) => slot.value);
    if (this.#outer.length) this.adder.textContent = "+ Add a level around these";
    this.#outer.forEach(({ element }, index) => (element.dataset.field = `${this.element.dataset.field}.${index + 1}`));
  }

  #add() {
    const element = copyOf(document.getElementById("outer-level"));
    const level = this.#outer.length + 1;
    if (level > 1) element.querySelector(".name").textContent = `Level ${level + 1}, around those`;
    this.holder.append(element);
    this.#outer.push(new Slot(element));
    return this.#outer.at(-1);
  }
}
