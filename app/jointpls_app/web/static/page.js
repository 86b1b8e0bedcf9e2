// What any page may hold: times, copy buttons, confirmed actions and a list that is still changing.

import { call, pause } from "./api.js";

function showLocalTimes() {
  const style = { dateStyle: "medium", timeStyle: "short" };
  for (const time of document.querySelectorAll("time[datetime]")) {
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, style);
  }
}

function confirmThenCall({ question, detail, answer, method, path, then }) {
  const dialog = document.getElementById("confirm");
  const [error, yes] = dialog.querySelectorAll("[role=alert], #confirm-yes");
  dialog.querySelector("#confirm-question").textContent = question;
  dialog.querySelector("#confirm-detail").textContent = detail;
  error.hidden = true;
  yes.textContent = answer;
  yes.onclick = async () => {
    try {
      await call(method, path);
      if (then) location.replace(then);
      else location.reload();
    } catch (problem) {
      Object.assign(error, { textContent: problem.message, hidden: false });
    }
  };
  dialog.showModal();
}

async function copy(button) {
  const source = document.getElementById(button.dataset.copyFrom);
  getSelection().selectAllChildren(source);
  // Unlike navigator.clipboard, this also works over plain HTTP.
  if (!document.execCommand("copy")) return;
  button.textContent = "Copied";
  await pause(1500);
  button.textContent = "Copy";
}

async function keepFresh() {
  for (let list; (list = document.querySelector("[data-refresh]")); ) {
    await pause(2000);
    if (document.hidden) continue;
    const html = await fetch(location.href).then((response) => response.text(), () => "");
    const fresh = new DOMParser().parseFromString(html, "text/html").getElementById(list.id);
    if (!fresh) continue;
    const focused = list.contains(document.activeElement) && document.activeElement.id;
    list.replaceWith(fresh);
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
    showLocalTimes();
  }
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.question) confirmThenCall(button.dataset);
  if (button?.dataset.copyFrom) copy(button);
});
// The next person at this tab must not find a half-filled form.
document.querySelector(".account")?.addEventListener("submit", () => sessionStorage.clear());
showLocalTimes();
keepFresh();
