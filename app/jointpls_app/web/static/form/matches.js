// Says, before anything is submitted, how many samples and features matched.

import { Problem, call } from "../api.js";
import { askedBlocks, nameClash } from "./blocks.js";
import { Checker, SETTLE_MILLISECONDS } from "./check.js";
import { allSlots, request, shownSlots } from "./controls.js";
import { button, counted, make, question, reworded, warningList } from "./dom.js";
import { focusOn, place, unmark } from "./faults.js";
import { unwanted } from "./slot.js";

const NOT_CHECKED = ["name", "seed", "bootstraps", "permutations", "weights"];
// A check writes the prepared data, so a larger one waits until it is asked for.
const MOST_CELLS_UNASKED = 50_000_000;

const panel = document.getElementById("check");
const checker = new Checker({ report, idle: deleteUnwanted });
let shown;
let marked;

const filled = () => askedBlocks().filter(({ data }) => data.value);

function show(...parts) {
  panel.style.minHeight = "";
  panel.replaceChildren(...parts.filter(Boolean));
}

/** Leaving a field restarts the check, and the Run button must not move from under the pointer. */
function say(words, ...more) {
  const height = panel.offsetHeight;
  show(make("p.muted", {}, words), ...more);
  panel.style.minHeight = `${height}px`;
}

async function deleteUnwanted() {
  for (const id of unwanted) {
    unwanted.delete(id);
    if (allSlots().some((slot) => slot.value === id)) continue;
    await call("DELETE", `/datasets/${id}`).catch(() => {});
  }
}

function tile({ used, left_out: leftOut = [], groups }, noun, rest, samples) {
  const words = ` ${noun}${used === 1 ? "" : "s"} ${rest}${groups ? `, in ${counted(groups, "group")}` : ""}`;
  const lost = leftOut.reduce((sum, { count }) => sum + count, 0); // The warnings say why.
  const losses = lost > 0 && make("p.small.muted", {}, `${lost.toLocaleString("en")} left out`);
  const holds = samples > 0 && make("p.small.muted", {}, `Measured in ${counted(samples, "sample")}`);
  return make("li", {}, make("p", {}, make("strong", {}, used.toLocaleString("en")), words), losses, holds);
}

function report(outcome) {
  const fault = outcome instanceof Problem ? (outcome.errors[0] ?? outcome) : outcome.error;
  if (fault || !outcome.summary) {
    const element = (marked = fault && place(fault));
    const message = element?.querySelector(":scope > .error").textContent ?? reworded(fault?.message ?? "The check was cancelled.");
    const way = element && make("p", {}, button("", "Go to it", () => focusOn(element)));
    show(make("div.notice.bad", {}, make("p", {}, message), way));
    return;
  }
  const { samples, features } = outcome.summary;
  const blocks = filled().filter(({ name }) => features[name]);
  const tiles = blocks.map(({ name, data }) => tile(features[name], "feature", `of ${data.dataset.filename}`, samples.blocks?.[name]));
  const beside = shownSlots().flatMap(({ dataset }) => dataset?.warnings ?? []);
  const fresh = outcome.warnings.filter(({ message }) => !beside.some((each) => each.message === message));
  show(
    make("ul.matches", {}, tile(samples, "sample", "matched"), tiles),
    warningList(fresh),
  );
  for (const { name, data } of blocks) data.found(features[name].samples_in);
}

function requestToCheck() {
  const spec = request();
  for (const field of NOT_CHECKED) delete spec[field];
  const unread = shownSlots().some(({ state, doubt }) => doubt || !["empty", "ready"].includes(state));
  if (question() === "predict" || unread) return null;
  if (question() === "several") return filled().length + Boolean(spec.outcome && spec.samples) > 1 ? spec : null;
  if (!spec.x || !(spec.y || spec.samples)) return null;
  if (spec.y || spec.outcome) return spec;
  // Settings can be judged only once it is known what X is to be related to.
  const { x, samples, x_prepare, x_groups, x_genes, x_window, ungrouped } = spec;
  const maps = question() === "association" ? {} : { x_groups, x_genes, x_window, ungrouped };
  return { x, samples, x_prepare, ...maps };
}

function start(spec) {
  say("Matching your files…", make("progress", { ariaLabel: "Matching your files" }));
  checker.want(spec);
}

export function refreshMatches() {
  const clash = nameClash();
  const spec = clash ? null : requestToCheck();
  if (unwanted.size > 0) checker.wake();
  if (JSON.stringify(clash ?? spec) === shown) return;
  shown = JSON.stringify(clash ?? spec);
  if (marked) unmark(marked);
  const cells = ({ data }) => data.dataset.shape[0] * data.dataset.shape[1];
  if (spec && filled().every((block) => cells(block) <= MOST_CELLS_UNASKED)) {
    start(spec);
    return;
  }
  checker.want(null);
  // As late as a check's answer, so that the Run button stays under the pointer.
  if (clash) setTimeout(() => shown === JSON.stringify(clash) && report({ error: clash }), SETTLE_MILLISECONDS);
  else if (spec) say("These files are large, so matching them takes a while.", make("p", {}, button("", "Match them now", () => start(spec))));
  else if (question() === "predict") say("Features are matched to the model's by id. Any that are absent will be listed.");
  else say("Once your files are in, this shows how many samples and features match.");
}

export const stopMatching = () => checker.want(null);
