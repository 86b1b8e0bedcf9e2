// A place for one dataset: empty, uploading, being read, ready, failed or missing.

import { call, ended } from "../api.js";
import { button, changed, make, size } from "./dom.js";
import { chooseEarlier } from "./library.js";
import { facts, reading } from "./reading.js";
import { query, upload } from "./upload.js";

// Datasets that this page made. No job has used them yet, so a wrong reading need not be kept.
const made = new Set();
export const unwanted = new Set();

export class Slot {
  #work = new AbortController();
  #foundIn = null;
  /** Why it may not hold what the user meant. No job runs until they have settled that. */
  doubt = null;
  /** Whether another dataset is on its way, in place of the one that `value` still names. */
  isChanging = false;
  wasCancelled = false;

  constructor(element) {
    this.element = element;
    this.kinds = element.dataset.kinds.split(" ");
    this.box = element.querySelector(".slot");
    this.#acceptDrops();
    this.value = undefined;
  }

  get state() {
    return this.box.dataset.state;
  }

  get isBusy() {
    return ["uploading", "reading"].includes(this.state);
  }

  get value() {
    return this.id;
  }

  set value(id) {
    if (id) this.#attempt((signal) => this.#load(id, signal));
    else this.#empty();
  }

  /** Show where a check has found the samples. */
  found(samplesIn) {
    if (this.state !== "ready" || this.layout.samples_in || samplesIn === this.#foundIn) return;
    this.#foundIn = samplesIn;
    this.#showDataset();
  }

  question(doubt) {
    this.doubt = doubt;
    if (!this.isBusy) this.#showHeld();
  }

  add(files) {
    if (files.length === 0) return;
    this.#attempt(async (signal) => {
      const [name, sent] = [make("strong"), make("p.small.muted")];
      const bar = make("progress", { ariaLabel: "Upload" });
      const progress = (file, bytes) => {
        name.textContent = file.name;
        sent.textContent = `Uploading: ${size(bytes)} of ${size(file.size)}`;
        bar.value = bytes / (file.size || 1);
      };
      this.#show("uploading", this.#top([name, sent], "Cancel", () => this.#cancel()), bar);
      const { id, filename } = await upload(files, this.kinds, { signal, progress }).catch((error) => {
        throw new Error(`${files.map((file) => file.name).join(", ")} could not be added. ${error.message}`);
      });
      made.add(id);
      await this.#load(id, signal, filename);
    });
  }

  #reread(changes) {
    const { id, spec } = this.dataset;
    this.#attempt(async (signal) => {
      this.#showWait(spec.filename);
      const copy = await call("POST", `/datasets/${id}/reread?${query({ ...spec, ...changes })}`);
      made.add(copy.id);
      if (made.has(id)) unwanted.add(id);
      await this.#load(copy.id, signal, spec.filename);
    });
  }

  /** Do this in place of whatever was under way. If it fails, the slot is in doubt. */
  async #attempt(action) {
    this.#work.abort();
    const { signal } = (this.#work = new AbortController());
    Object.assign(this, { isChanging: true, wasCancelled: false });
    try {
      await action(signal);
    } catch (error) {
      if (signal.aborted) return;
      this.isChanging = false;
      this.doubt = error.status === 404 ? "That file has been deleted. Add it again." : error.message;
      this.#showHeld();
    }
  }

  #cancel() {
    this.#work.abort();
    Object.assign(this, { isChanging: false, wasCancelled: true });
    if (this.dataset || this.doubt) this.#showHeld();
    else this.#empty();
  }

  #settle() {
    this.doubt = null;
    this.element.querySelector(":scope > .error").hidden = true;
    if (this.dataset) this.#showDataset();
    else this.#empty();
  }

  async #load(id, signal, filename = "Your file") {
    signal.throwIfAborted();
    this.#hold(id);
    this.#showWait(filename);
    const dataset = await ended(`/datasets/${id}`, { wanted: () => !signal.aborted });
    signal.throwIfAborted();
    const hasLayout = !dataset.error && ["matrix", "samples"].includes(dataset.kind);
    const layout = hasLayout ? await call("GET", `/datasets/${id}/layout`) : null;
    signal.throwIfAborted();
    Object.assign(this, { dataset, layout });
    this.#showDataset();
  }

  #hold(id) {
    if (this.dataset?.error && made.has(this.id)) unwanted.add(this.id);
    Object.assign(this, { id, dataset: null, layout: null, doubt: null, isChanging: false });
    this.#foundIn = null;
  }

  #empty() {
    this.#work.abort();
    this.#hold(undefined);
    this.#showDropZone();
  }

  #showHeld() {
    if (this.dataset) this.#showDataset();
    else this.#showDropZone();
  }

  /** A dataset that cannot be had keeps its id here, so that all that depends on it stays. */
  #showDropZone() {
    const multiple = this.kinds[0] === "matrix";
    const input = make("input", { type: "file", hidden: true, multiple });
    input.onchange = () => this.add([...input.files]);
    const reuse = () => chooseEarlier(this.kinds, (id) => (this.value = id));
    const buttons = [button("", "Choose a file", () => input.click()), button(".quiet", "Use an earlier one", reuse)];
    const parts = [make("p.muted", {}, "Drop a file here"), make("div.row", {}, buttons), input];
    this.#show(this.id ? "missing" : "empty", ...parts, this.#notice(".without", "Go on without it"));
  }

  #showWait(filename) {
    const words = [make("strong", {}, filename), make("p.small.muted", {}, "Reading…")];
    this.#show("reading", this.#top(words, "Cancel", () => this.#cancel()), make("progress", { ariaLabel: "Reading" }));
  }

  #showDataset() {
    const { dataset, layout, kinds } = this;
    const foundIn = this.#foundIn;
    const words = [make("strong.filename", {}, dataset.filename), make("p.small.muted", {}, facts(dataset, foundIn))];
    const reread = (changes) => this.#reread(changes);
    const top = [this.#top(words, "Remove", () => this.#empty()), this.#notice("", `Keep ${dataset.filename}`)];
    this.#show(dataset.state, ...top, ...reading(dataset, { layout, foundIn, kinds, reread }));
  }

  #top(words, label, leave) {
    return make("div.top", {}, make("div", { tabIndex: -1 }, words), button(".quiet", label, leave));
  }

  #notice(style, label) {
    const accept = button(style, label, () => this.#settle());
    return this.doubt && make("div.notice.bad.small.doubt", {}, make("p", { role: "alert" }, this.doubt), accept);
  }

  #show(state, ...parts) {
    const hadFocus = this.box.contains(document.activeElement);
    this.box.dataset.state = state;
    this.box.replaceChildren(...parts.filter(Boolean));
    if (hadFocus) this.box.querySelector("[tabindex], button").focus({ preventScroll: true });
    changed();
  }

  #acceptDrops() {
    const { box } = this;
    box.ondragover = (event) => {
      event.preventDefault();
      box.classList.add("over");
    };
    box.ondragleave = () => box.classList.remove("over");
    box.ondrop = (event) => {
      event.preventDefault();
      box.classList.remove("over");
      this.add([...event.dataTransfer.files]);
    };
  }
}
