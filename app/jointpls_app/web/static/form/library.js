// The dialog for choosing a dataset that was uploaded earlier.

import { call } from "../api.js";
import { make } from "./dom.js";
import { facts } from "./reading.js";

const SHOWN = 50;
const dialog = document.getElementById("library");
const [search, list, status] = dialog.querySelectorAll("input, ul, [role=status]");
let openings = 0;

function item(dataset, choose) {
  const style = { dateStyle: "medium", timeStyle: "short" };
  const time = new Date(dataset.created_at).toLocaleString(undefined, style);
  const onclick = () => {
    dialog.close();
    choose(dataset.id);
  };
  const about = make("span.small.muted", {}, `${facts(dataset)} · ${time}`);
  return make("li", {}, make("button.button", { onclick }, dataset.filename, about));
}

export async function chooseEarlier(kinds, choose) {
  const opening = ++openings;
  const usable = [];
  const matching = () =>
    usable.filter(({ filename }) => filename.toLowerCase().includes(search.value.toLowerCase()));
  const show = () => {
    const found = matching();
    list.replaceChildren(...found.slice(0, SHOWN).map((dataset) => item(dataset, choose)));
    const more = found.length > SHOWN ? `The newest ${SHOWN} are shown. Search for others.` : "";
    status.textContent = found.length ? more : "You have no such file here yet.";
  };
  Object.assign(search, { value: "", oninput: show });
  list.replaceChildren();
  status.textContent = "Looking…";
  dialog.showModal();
  try {
    for (let cursor = ""; cursor !== null; ) {
      const page = await call("GET", `/datasets?limit=200${cursor && `&cursor=${cursor}`}`);
      if (opening !== openings || !dialog.open) return;
      usable.push(...page.items.filter(({ kind, error }) => kinds.includes(kind) && !error));
      cursor = page.next_cursor;
      if (!list.contains(document.activeElement)) show();
    }
  } catch (problem) {
    status.textContent = problem.message;
  }
}
