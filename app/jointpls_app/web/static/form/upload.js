// From dropped files to a dataset, with progress.

import { API, Problem, call } from "../api.js";
import { setup, size } from "./dom.js";

const TRIOS = [[".bed", ".bim", ".fam"], [".pgen", ".pvar", ".psam"]];

const ending = ({ name }) => name.toLowerCase().replace(/\.(gz|zst)$/, "").match(/\.[^.]*$/)?.[0];

export function query(parameters) {
  return new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
}

/** Fetch reports no progress of an upload. */
function send(file, parameters, { signal, progress }) {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    request.open("POST", `${API}/datasets?${query({ ...parameters, filename: file.name })}`);
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.upload.onprogress = ({ loaded }) => progress(file, loaded);
    request.onloadend = () => {
      if (request.status === 202) resolve(request.response);
      else reject(new Problem(request.status, request.response));
    };
    signal.addEventListener("abort", () => request.abort());
    progress(file, 0);
    request.send(file);
  });
}

async function sendPlink(files, trio, control) {
  const [bed, bim, fam] = trio.map((wanted) => files.find((file) => ending(file) === wanted));
  if (!(bed && bim && fam) || files.length > trio.length) {
    throw new Error(`PLINK genotypes are three files. Add the ${trio[0]}, ${trio[1]} and ${trio[2]} together.`);
  }
  const ids = {};
  try {
    ids.bim = (await send(bim, { kind: "regions" }, control)).id;
    ids.fam = (await send(fam, { kind: "samples" }, control)).id;
    return await send(bed, { kind: "matrix", ...ids }, control);
  } catch (error) {
    await Promise.allSettled(Object.values(ids).map((id) => call("DELETE", `/datasets/${id}`)));
    throw error;
  }
}

/** The dataset, still pending, for a field that takes these kinds, the usual one first. */
export async function upload(files, kinds, control) {
  const large = files.find((file) => file.size > setup.maxUploadBytes);
  if (large) {
    const limit = size(setup.maxUploadBytes);
    throw new Error(`${large.name} has ${size(large.size)}. This service takes up to ${limit}.`);
  }
  const trio = TRIOS.find((endings) => files.some((file) => endings.includes(ending(file))));
  if (kinds[0] === "matrix" && trio) return sendPlink(files, trio, control);
  if (files.length > 1) throw new Error("This place takes one file. Add each in its own place.");
  const byEnding = setup.kindsByEnding[ending(files[0])];
  return send(files[0], { kind: kinds.includes(byEnding) ? byEnding : kinds[0] }, control);
}
