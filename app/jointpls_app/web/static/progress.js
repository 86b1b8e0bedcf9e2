// Follows a job on its page, and reloads the page when the job has ended.

import { ended } from "./api.js";

const panel = document.getElementById("progress");
const stages = JSON.parse(panel.dataset.stages);
const [stage, bar, count] = panel.querySelectorAll("#stage, progress, #count");
const title = document.title;

function say(words) {
  // A screen reader would repeat unchanged words.
  if (stage.textContent !== words) stage.textContent = words;
}

function seen({ state, progress: { stage: name, done, total } }) {
  say(stages[name] ?? "Working");
  if (state === "running") {
    const badge = document.querySelector("#facts .badge");
    Object.assign(badge, { textContent: "Running", className: "badge info" });
  }
  const countable = total > 1;
  if (countable) bar.value = done / total;
  else bar.removeAttribute("value");
  count.textContent = countable ? `${Math.floor((100 * done) / total)}% of this step is done.` : "";
  document.title = `${stage.textContent} · ${title}`;
}

const interrupted = () => say("The service does not answer. Trying again");
// If the job was deleted or the sign-in has ended, the reloaded page says so.
await ended(`/jobs/${panel.dataset.job}`, { seen, interrupted }).catch(() => {});
location.reload();
