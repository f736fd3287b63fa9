// Requests that belong to this tab's session.

import { find } from "../../../viewers/canvas/dom.js";
import { address } from "../../../viewers/canvas/source.js";

const STORAGE_KEY = "prunescope visit";
const IN_USE = "prunescope visit in use";
const BROWSER_COOKIE = "prunescope-browser";
const COOKIE_SECONDS = 400 * 24 * 3600; // the longest that browsers allow
const FILES_AT_ONCE = 500; // the server takes at most 1,000 in a request

const newSecret = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");

// On a shared server with no logins, a sweep belongs to the browser that has this cookie.
const browser = document.cookie.match(`(?:^|; )${BROWSER_COOKIE}=([\\d-]+)`)?.[1] ?? newSecret();
// biome-ignore lint/suspicious/noDocumentCookie: a page on plain HTTP has no cookieStore
document.cookie = `${BROWSER_COOKIE}=${browser}; max-age=${COOKIE_SECONDS}; samesite=strict`;

/** It outlasts a reload, but not the tab, and no other visitor can guess it. */
const visit = earlierVisit() ?? newSecret();
sessionStorage.setItem(STORAGE_KEY, visit);
sessionStorage.setItem(IN_USE, "yes");
addEventListener("pagehide", () => sessionStorage.removeItem(IN_USE));

/** A duplicated tab gets a copy of the storage, but must not get the session. */
function earlierVisit() {
  const [load] = /** @type {PerformanceNavigationTiming[]} */ (
    performance.getEntriesByType("navigation")
  );
  const restored = load?.type === "reload" || Reflect.get(document, "wasDiscarded");
  return sessionStorage.getItem(IN_USE) && !restored ? null : sessionStorage.getItem(STORAGE_KEY);
}

/** @type {XMLHttpRequest | undefined} */
let latestUpload;

export function stopUpload() {
  latestUpload?.abort();
}

/** The server replied, but not with what was asked for. */
export class Refusal extends Error {}

/** With a `body`, it is a POST. @param {string} path @param {unknown} [body] @returns {Promise<any>} */
export async function request(path, body, keepalive = false) {
  const headers = { "X-Visit": visit, "Content-Type": "application/json" };
  const posted = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(address(path), { headers, keepalive, ...posted });
  if (response.status === 401) throw new Refusal("You are no longer logged in. Reload the page.");
  if (response.status >= 502) throw new Error("A proxy could not reach the server");
  const cause = response.status === 422 && (await response.json()).detail;
  if (typeof cause === "string") throw new Refusal(cause);
  if (!response.ok)
    throw new Refusal(`The server refused the request, with status ${response.status}.`);
  return response.json();
}

/** @param {File[]} files @param {(share: number) => void} onProgress */
export async function upload(files, onProgress) {
  const entries = [];
  for (let start = 0; start < files.length; start += FILES_AT_ONCE) {
    const some = files.slice(start, start + FILES_AT_ONCE);
    const paths = await send(some, (share) =>
      onProgress((start + share * some.length) / files.length),
    );
    for (const [index, { name, webkitRelativePath }] of some.entries())
      entries.push({
        path: paths[index],
        orig_name: name,
        folder: webkitRelativePath.split("/")[0],
      });
  }
  return entries;
}

/** `fetch` cannot report progress. @param {File[]} files @param {(share: number) => void} onProgress @returns {Promise<string[]>} */
function send(files, onProgress) {
  const [form, sending] = [new FormData(), new XMLHttpRequest()];
  latestUpload = sending;
  for (const file of files) form.append("files", file, file.name);
  return new Promise((resolve, reject) => {
    sending.upload.onprogress = ({ loaded, total }) => onProgress(loaded / (total || 1));
    sending.onerror = () =>
      reject(
        new Refusal("The upload failed: the file cannot be read, or the server did not answer."),
      );
    sending.onabort = () => reject(new Refusal("The upload was stopped."));
    sending.onload = () => {
      if (sending.status === 200) resolve(JSON.parse(sending.responseText));
      else reject(new Refusal(`The upload failed: ${sending.responseText.slice(0, 200)}`));
    };
    sending.open("POST", new URL("gradio_api/upload", document.baseURI));
    sending.send(form);
  });
}

/** What to tell the visitor of a request that failed. @param {unknown} error */
export function causeOf(error) {
  return error instanceof Refusal ? error.message : "The server did not answer. Try again.";
}

/** Call `take` with the files that are picked in a label's input. @param {HTMLElement} label @param {(files: File[]) => void} take */
export function onFiles(label, take) {
  const input = find(label, "input", HTMLInputElement);
  input.onchange = () => {
    if (input.files?.length) take([...input.files]);
    input.value = ""; // so that the same file can be picked again
  };
}
