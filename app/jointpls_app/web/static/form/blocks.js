// The omics blocks, each with its own controls. They are x and y, or else they go by their names.

import { changed, copyOf, form, question, setup } from "./dom.js";
import { controlsOf, fill, label, slotsOf, values } from "./fields.js";

const FLAT = ["x", "y"];
const ORDINALS = ["First", "Second"];
const LONGEST_NAME = 32;

export const blocks = [];
export const askedBlocks = () => blocks.filter(({ isAsked }) => isAsked);
const goByName = () => question() === "several" || (question() === "predict" && Boolean(setup.blocks[0].name));

/** What is safe in a path, of a file's name without its endings. */
function safeName(filename = "") {
  const stem = filename.replace(/\.(gz|bz2|xz|zst|zip)$/i, "").replace(/\.[^.]*$/, "");
  const plain = stem.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[^A-Za-z0-9-]+/g, "_");
  return plain.replace(/^[_-]+/, "").slice(0, LONGEST_NAME).replace(/[_-]+$/, "");
}

class Block {
  /** Whether its name was given. Until then, it follows the file's. */
  isNamed = false;
  #suggestion = "";

  constructor() {
    this.parts = [...form.querySelectorAll("template[data-of-block]")].map((template) =>
      template.insertAdjacentElement("beforebegin", copyOf(template)),
    );
    [this.card] = this.parts;
    const elements = this.parts.flatMap((part) => (part.dataset.control ? part : [...part.querySelectorAll("[data-control]")]));
    this.controls = controlsOf(elements);
    this.data = this.controls.data;
    this.nameBox = Object.assign(this.controls.name.input, { maxLength: 100, spellcheck: false, autocapitalize: "none" });
    this.nameBox.oninput = () => (this.isNamed = true);
    this.remover = this.card.querySelector(".remove-block");
    this.remover.onclick = () => this.#remove();
  }

  get index() {
    return blocks.indexOf(this);
  }

  get isAsked() {
    return goByName() || this.index < (question() === "blocks" ? 2 : 1);
  }

  get #isFlat() {
    return !goByName() && this.index < FLAT.length;
  }

  get givenName() {
    return (this.isNamed && this.controls.name.value) || undefined;
  }

  /** In the request and its results. */
  get name() {
    return this.#isFlat ? FLAT[this.index] : (this.givenName ?? this.#suggestion);
  }

  get awaitsName() {
    return goByName() && !this.givenName && this.data.isBusy;
  }

  get draft() {
    return { ...values(this.controls), name: this.givenName };
  }

  fill(valueOf) {
    fill(this.controls, valueOf);
    this.isNamed = Boolean(valueOf("name"));
  }

  focus() {
    this.data.box.querySelector("button").focus();
  }

  /** Where a request has this option, such as `window.bases` or `cv.keep`. */
  path(option) {
    const parts = option.split(".");
    if (option === "name") return ["blocks", this.name];
    if (this.#isFlat) return parts.map((part) => setup.blockFields[part]?.replace("{}", this.name) ?? part);
    return parts[0] === "cv" ? [...parts, this.name] : ["blocks", this.name, ...parts];
  }

  /** Take a default name that is not among `taken`, and add it to them. */
  suggest(taken) {
    const stem = safeName(this.data.dataset?.filename) || `block${this.index + 1}`;
    let name = stem;
    for (let n = 2; taken.has(name.toLowerCase()); n++) name = `${stem.slice(0, LONGEST_NAME - 3)}_${n}`;
    if (!this.givenName) taken.add(name.toLowerCase());
    this.nameBox.placeholder = this.#suggestion = name;
    if (!this.isNamed && this.nameBox.value !== name) this.nameBox.value = name;
  }

  /** Some options mean something only beside a certain other. */
  hasAUse(option) {
    const { data, groups, genes } = this.controls;
    if (option === "prepare") return data.value !== undefined;
    if (option.endsWith("keep_outer")) return Array.isArray(groups.value);
    const mayBeRegions = ({ value, dataset }) => value && (dataset?.kind ?? "regions") === "regions";
    return !option.startsWith("window.") || [groups.inner, genes].some(mayBeRegions);
  }

  /** Give each control its words, and the path that errors use. */
  refresh() {
    const { index, name, isAsked } = this;
    const asked = !isAsked ? "several" : question() === "predict" && goByName() ? "predict_named" : question();
    const placeholders = { block: this.#isFlat ? name.toUpperCase() : name, number: index + 1, ordinal: ORDINALS[index] };
    for (const [option, control] of Object.entries(this.controls)) {
      control.element.dataset.field = this.path(option).join(".");
      label(control, asked, placeholders);
      const help = control.element.querySelector(":scope > [data-later]");
      if (help) help.dataset.first ??= help.textContent;
      if (help) help.textContent = help.dataset[index ? "later" : "first"];
    }
    this.controls.groups.offer(question() !== "association");
    this.card.hidden = !isAsked;
    this.card.classList.toggle("named", question() === "several");
    this.remover.hidden = question() !== "several" || blocks.length === 1;
    this.remover.textContent = `Remove block ${index + 1}`;
  }

  #remove() {
    for (const slot of Object.values(this.controls).flatMap(slotsOf)) slot.value = undefined;
    for (const part of this.parts) part.remove();
    blocks.splice(this.index, 1);
    refreshBlocks();
    document.getElementById("add-block").focus();
    changed();
  }
}

export function addBlock() {
  blocks.push(new Block());
  return blocks.at(-1);
}

export function refreshBlocks() {
  if (question() === "blocks" && blocks.length < 2) addBlock();
  const given = blocks.flatMap(({ givenName }) => givenName?.toLowerCase() ?? []);
  const taken = new Set([...setup.reservedNames, ...given]);
  for (const block of blocks) block.suggest(taken);
  for (const block of blocks) block.refresh();
  document.getElementById("add-block").disabled = askedBlocks().length >= setup.maxBlocks;
}

/** The error for two blocks of one name. The API cannot find it: one would replace the other on the way. */
export function nameClash() {
  const names = askedBlocks().map(({ name }) => name);
  const twice = names.find((name, index) => names.indexOf(name) < index);
  return twice && { message: `Two blocks are named "${twice}". Rename one.` };
}
