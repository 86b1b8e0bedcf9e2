// Submits the job, or shows what stands in its way.

import { call, pause } from "../api.js";
import { askedBlocks, nameClash } from "./blocks.js";
import { allControls, isNeeded, request, shownSlots } from "./controls.js";
import { isShown, question, reworded } from "./dom.js";
import { focusOn, mark, place, unmarkAll } from "./faults.js";
import { sheetMayChange } from "./sheet.js";

const run = document.getElementById("run");
const refusal = document.getElementById("refusal");
// If an answer is lost, sending the same request again must not start a second job.
const last = { body: null, key: null };

/** Wait for the files that are on their way, until they have been read. Returns their slots. */
async function arrivals() {
  // A block may take its name from its file.
  const awaited = new Set(askedBlocks().filter(({ awaitsName }) => awaitsName).map(({ data }) => data));
  const isAwaited = (slot) => slot.isChanging || (slot.isBusy && awaited.has(slot));
  for (let slots; (slots = shownSlots().filter(isAwaited)).length || sheetMayChange(); ) {
    for (const slot of slots) awaited.add(slot);
    run.textContent = "Starts after the upload…";
    await pause(200);
  }
  return awaited;
}

function obstacle(slot, awaited) {
  if (slot.doubt) return "Nothing was run. Settle this first.";
  if (slot.state === "failed") return "This file has not been read. Settle that, or remove it.";
  return slot.wasCancelled && awaited.has(slot) && "You cancelled this upload, so nothing was run.";
}

function gaps(awaited) {
  const unsettled = shownSlots().filter((slot) => obstacle(slot, awaited));
  const matrices = askedBlocks().map(({ data }) => data);
  const [several, anyOf] = [question() === "several", question() === "predict" && matrices.length > 1];
  const wanted = (control) => {
    if (anyOf) return control === matrices[0] && !matrices.some(({ value }) => value);
    if (!request().check_only) return isNeeded(control);
    return several ? matrices.includes(control) : control === matrices[0];
  };
  const empty = allControls().filter((each) => wanted(each) && isShown(each.element) && !each.value);
  const remedy = anyOf ? ", or to another block" : several && matrices.length > 1 ? ", or remove this block" : "";
  for (const slot of unsettled) mark(slot.element, obstacle(slot, awaited));
  for (const { element, box } of empty) mark(element, box ? `Add a file here${remedy}.` : "Choose a column.");
  return [...unsettled, ...empty].map(({ element }) => element);
}

async function send() {
  const [gap] = gaps(await arrivals());
  if (gap) return focusOn(gap);
  if (nameClash()) return focusOn(place(nameClash()));
  const body = request();
  if (JSON.stringify(body) !== last.body) {
    Object.assign(last, { body: JSON.stringify(body), key: crypto.getRandomValues(new Uint32Array(4)).join("-") });
  }
  return call("POST", "/jobs", { body, headers: { "Idempotency-Key": last.key } });
}

function explain(problem) {
  const elements = (problem.errors ?? []).map(place);
  if (elements.length > 0 && elements.every(Boolean)) return focusOn(elements[0]);
  Object.assign(refusal, { textContent: reworded(problem.message), hidden: false });
  return refusal.focus();
}

/** The job, or undefined if it was not accepted. */
export async function submit() {
  if (run.ariaDisabled === "true") return undefined;
  const label = run.textContent;
  unmarkAll();
  refusal.hidden = true;
  run.ariaDisabled = "true";
  const job = await send().catch(explain);
  if (job) run.textContent = "Starting…";
  else Object.assign(run, { ariaDisabled: "false", textContent: label });
  return job;
}
