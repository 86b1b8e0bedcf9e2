// Choosing one or several of the sample sheet's columns.

import { make } from "./dom.js";

function described({ name, distinct, examples }) {
  if (distinct === undefined) return name;
  const values = examples.join(", ") + (distinct > examples.length ? ", …" : "");
  return `${name} (${values || "empty"})`;
}

export class Columns {
  #columns = null;

  constructor(element) {
    this.element = element;
    this.many = element.dataset.control === "columns";
    this.holder = element.querySelector(".selects");
    this.holder.addEventListener("change", () => this.#offerAnother());
    this.value = undefined;
  }

  get names() {
    return [...this.holder.children].map((select) => select.value).filter(Boolean);
  }

  get value() {
    const { names } = this;
    if (names.length === 0) return undefined;
    return names.length > 1 || this.element.dataset.field === "covariates" ? names : names[0];
  }

  set value(value) {
    this.holder.replaceChildren();
    for (const name of [value ?? []].flat()) this.#add(name);
    this.#offerAnother();
  }

  /** The sheet's columns, or null while there is no sheet. What was chosen stays. */
  offer(columns) {
    if (columns === this.#columns) return;
    this.#columns = columns;
    this.value = this.names;
  }

  #offerAnother() {
    const last = this.holder.lastElementChild;
    if (!last || (this.many && last.value)) this.#add("");
  }

  #add(chosen) {
    const { element, holder } = this;
    const columns = this.#columns ?? [];
    const label = element.querySelector(".name").textContent;
    const place = holder.children.length + 1;
    const blank = place > 1 ? "Add another…" : this.#columns ? "Choose a column…" : "Add the sheet first";
    const options = columns.map((column) => new Option(described(column), column.name));
    if (chosen && !columns.some(({ name }) => name === chosen)) {
      options.push(new Option(this.#columns ? `${chosen} (not in this sheet)` : chosen, chosen));
    }
    const properties = { ariaLabel: place > 1 ? `${label} ${place}` : label };
    const select = make("select", properties, new Option(blank, ""), options);
    select.setAttribute("aria-describedby", element.getAttribute("aria-describedby"));
    select.value = chosen;
    holder.append(select);
  }
}
