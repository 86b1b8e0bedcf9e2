// Starts the form, and keeps a draft of it for as long as the tab lives.

import { addBlock, blocks } from "./blocks.js";
import { removeAbandonedChecks } from "./check.js";
import { allControls, allSlots, controls, refresh } from "./controls.js";
import { changed, form, question, setup } from "./dom.js";
import { unmark } from "./faults.js";
import { fill, slotsOf, values, within } from "./fields.js";
import { refreshMatches, stopMatching } from "./matches.js";
import { followGenotypes, paired } from "./sheet.js";
import { submit } from "./submit.js";

const DRAFT = `draft ${setup.user} ${location.search}`;
const before = new WeakMap();
let leaving = false;

/** A link to an earlier job starts from that job. A reload goes on, even by way of signing in. */
function startsAfresh() {
  const isNewVisit = !history.state;
  history.replaceState({ visited: true }, "");
  const signedIn = document.referrer.startsWith(`${location.origin}/sign-in`);
  return isNewVisit && !signedIn && Object.keys(setup.spec).length > 0;
}

function restore() {
  const saved = startsAfresh() ? null : JSON.parse(sessionStorage.getItem(DRAFT));
  const draft = saved?.blocks ? saved : null;
  if (draft && form.elements.question) form.elements.question.value = draft.question;
  const reader = (given) => (draft ? (name) => given[name] : within(given));
  fill(controls, reader(draft?.values ?? setup.spec));
  for (const given of (draft ?? setup).blocks) addBlock().fill(reader(given));
  Object.assign(paired, draft?.paired ?? { x: blocks[0].data.value });
  refresh();
  allControls().forEach((control, number) => {
    draft?.doubts[number]?.forEach((doubt, level) => doubt && slotsOf(control)[level]?.question(doubt));
  });
}

function save() {
  // What is missing will be found so again.
  const doubts = allControls().map((control) => slotsOf(control).map(({ doubt, state }) => state !== "missing" && doubt));
  const draft = { question: question(), values: values(controls), blocks: blocks.map((block) => block.draft), doubts, paired };
  sessionStorage.setItem(DRAFT, JSON.stringify(draft));
}

function update({ typing = false } = {}) {
  if (leaving) return;
  refresh();
  for (const control of allControls()) {
    const { element, value } = control;
    if (JSON.stringify(value) === before.get(control)) continue;
    before.set(control, JSON.stringify(value));
    for (const each of [element, ...element.querySelectorAll("[data-field]")]) unmark(each);
  }
  // A clash of names may have been settled at the other block.
  const names = JSON.stringify(blocks.map(({ name }) => name));
  if (names !== before.get(blocks)) for (const block of blocks) unmark(block.controls.name.element);
  before.set(blocks, names);
  // A prediction needs any one block.
  if (question() === "predict" && blocks.some(({ data }) => data.value) && !blocks[0].data.value) unmark(blocks[0].data.element);
  save();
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
document.getElementById("add-block").onclick = () => {
  // One that another question has hidden comes back as it was.
  const block = blocks.find(({ isAsked }) => !isAsked) ?? addBlock();
  form.elements.question.value = "several";
  refresh();
  block.focus();
  changed();
};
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
