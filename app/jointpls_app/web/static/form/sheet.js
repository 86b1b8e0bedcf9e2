// A PLINK .fam is a sample sheet. It comes with its genotypes, and goes with them.

import { call } from "../api.js";
import { blocks } from "./blocks.js";
import { controls, isNeeded } from "./controls.js";
import { changed } from "./dom.js";

const { samples } = controls;
/** The last X that the sheet was held against, and the .fam that came with it. */
export const paired = { x: undefined, fam: undefined };
let offered;
let looking = false;

const holdsAFam = () =>
  samples.value && (samples.value === paired.fam || /\.(fam|psam)(\.gz|\.zst)?$/i.test(samples.dataset?.filename));

/** Whether the sheet may be about to change, as X has. */
export function sheetMayChange() {
  const x = blocks[0].data;
  return looking || (x.value !== paired.x && ["reading", "ready"].includes(x.state) && (holdsAFam() || samples.isBusy));
}

/** Without a trait in it, a .fam would only stand in the real sheet's way. */
async function suits(fam) {
  if (!fam || !isNeeded(samples)) return Boolean(fam);
  const { columns } = await call("GET", `/datasets/${fam}/layout`).catch(() => ({ columns: [] }));
  return columns.some(({ name, distinct }) => name === "PHENOTYPE" && distinct > 1);
}

export async function followGenotypes() {
  const x = blocks[0].data;
  if (looking || x.state !== "ready" || samples.isBusy) return;
  const [id, { fam }, sheet] = [x.value, x.dataset.spec, samples.value];
  const isOthers = paired.x && id !== paired.x && holdsAFam() && sheet !== fam;
  const isStale = isOthers && sheet === paired.fam;
  const isWanted = fam && fam !== offered && !sheet && isNeeded(samples);
  let takesIt = false;
  if ((isStale || isWanted) && !samples.doubt) {
    looking = true;
    takesIt = await suits(fam);
    looking = false;
    if (x.value !== id || samples.value !== sheet || samples.isBusy) return changed();
    offered = fam;
  }
  const advice = isNeeded(samples) ? " Remove it to use theirs, if that holds a trait." : "";
  const isNew = id !== paired.x || fam !== paired.fam;
  Object.assign(paired, { x: id, fam });
  if (takesIt) samples.value = fam;
  else if (isStale) samples.question("This sheet came with the genotypes that you replaced.");
  else if (isOthers && fam) samples.question(`This is not the .fam of the new genotypes.${advice}`);
  else if (isNew) changed();
}
