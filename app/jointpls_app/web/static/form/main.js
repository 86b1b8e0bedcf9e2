// Starts the form, and keeps a draft of it for as long as the tab lives.

import { removeAbandonedChecks } from "./check.js";
import { allSlots, controls, fill, question, refresh, values } from "./controls.js";
import { form, setup } from "./dom.js";
import { unmark } from "./faults.js";
import { refreshMatches, stopMatching } from "./matches.js";
import { followGenotypes, paired } from "./sheet.js";
import { submit } from "./submit.js";

const DRAFT = `draft ${setup.user} ${location.search}`;
let before = {};
let leaving = false;

/** A link to an earlier job starts from that job. A reload goes on, even by way of signing in. */
function startsAfresh() {
  const isNewVisit = !history.state;
  history.replaceState({ visited: true }, "");
  const signedIn = document.referrer.startsWith(`${location.origin}/sign-in`);
  return isNewVisit && !signedIn && Object.keys(setup.spec).length > 0;
}

function restore() {
  const draft = startsAfresh() ? null : JSON.parse(sessionStorage.getItem(DRAFT));
  if (draft && form.elements.question) form.elements.question.value = draft.question;
  const inSpec = (name) => name.split(".").reduce((holder, part) => holder?.[part], setup.spec);
  fill(draft ? (name) => draft.values[name] : inSpec);
  Object.assign(paired, draft?.paired ?? { x: controls.x.value });
  refresh();
  for (const slot of allSlots()) {
    const doubt = draft?.doubts?.[slot.element.dataset.field];
    if (doubt) slot.question(doubt);
  }
}

function save(now) {
  // What is missing will be found so again.
  const inDoubt = allSlots().filter(({ doubt, state }) => doubt && state !== "missing");
  const doubts = Object.fromEntries(inDoubt.map(({ element, doubt }) => [element.dataset.field, doubt]));
  sessionStorage.setItem(DRAFT, JSON.stringify({ question: question(), values: now, doubts, paired }));
}

function update({ typing = false } = {}) {
  if (leaving) return;
  refresh();
  const now = values();
  for (const [name, { element }] of Object.entries(controls)) {
    if (JSON.stringify(now[name]) === JSON.stringify(before[name])) continue;
    for (const each of [element, ...element.querySelectorAll("[data-field]")]) unmark(each);
  }
  before = now;
  save(now);
  if (!typing) refreshMatches();
  followGenotypes();
}

async function leaveFor(address) {
  leaving = true;
  sessionStorage.removeItem(DRAFT);
  await stopMatching();
  location.assign(address);
}

restore();
form.hidden = false; // Until now, the draft would have overwritten what was typed.
// A control may announce a change while it is still making others.
form.addEventListener("change", () => queueMicrotask(update));
form.addEventListener("input", () => update({ typing: true }));
update();

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const job = await submit();
  if (job) leaveFor(`/jobs/${job.id}`);
});
document.getElementById("start-over").onclick = () => {
  const search = setup.spec.model ? `?model=${setup.spec.model}` : "";
  sessionStorage.removeItem(`draft ${setup.user} ${search}`);
  leaveFor(`/new${search}`);
};
// A file dropped beside its place would replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
addEventListener("beforeunload", (event) => {
  if (allSlots().some(({ state }) => state === "uploading")) event.preventDefault();
});
addEventListener("pageshow", ({ persisted }) => persisted && leaving && location.reload());
removeAbandonedChecks();
