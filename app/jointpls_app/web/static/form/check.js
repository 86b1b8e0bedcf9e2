// Runs a check_only job whenever the data change, one at a time, and deletes each when it is read.

import { call, ended, pause } from "../api.js";
import { setup } from "./dom.js";

export const SETTLE_MILLISECONDS = 400;
const ABANDONED_MILLISECONDS = 60_000;

const remove = (id, options) => call("DELETE", `/jobs/${id}`, options).catch(() => {});

export class Checker {
  #wanted = null;
  #done = null;
  #jobId = null;
  #running = null;

  /** `report` gets the ended job, or the API's refusal. `idle` runs while no check holds a file. */
  constructor({ report, idle }) {
    Object.assign(this, { report, idle });
    addEventListener("pagehide", () => this.#jobId && remove(this.#jobId, { keepalive: true }));
  }

  /** Check this request, or stop for null. Resolves when no check is left. */
  want(spec) {
    const wanted = spec && JSON.stringify(spec);
    if (wanted !== this.#wanted) this.#done = null;
    this.#wanted = wanted;
    return this.wake();
  }

  wake() {
    return (this.#running ??= this.#run());
  }

  async #run() {
    await this.idle();
    while (this.#wanted !== this.#done) {
      const spec = this.#wanted;
      await pause(SETTLE_MILLISECONDS);
      if (spec === this.#wanted) await this.#check(spec);
      await this.idle();
    }
    this.#running = null;
  }

  async #check(spec) {
    const wanted = () => spec === this.#wanted;
    const body = { ...JSON.parse(spec), check_only: true, name: setup.checkName };
    const outcome = await call("POST", "/jobs", { body })
      .then(({ id }) => ended(`/jobs/${(this.#jobId = id)}`, { wanted }))
      .catch((problem) => problem);
    if (this.#jobId) await remove(this.#jobId);
    this.#jobId = null;
    if (!outcome || !wanted()) return;
    this.#done = spec;
    this.report(outcome);
  }
}

/** Those of a tab that crashed, or lost its connection. */
export async function removeAbandonedChecks() {
  const { items } = await call("GET", "/jobs").catch(() => ({ items: [] }));
  for (const { id, spec, finished_at } of items) {
    const old = finished_at && Date.now() - new Date(finished_at) > ABANDONED_MILLISECONDS;
    if (old && spec.check_only && spec.name === setup.checkName) await remove(id);
  }
}
