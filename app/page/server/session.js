// This tab's copy of its session. Changes go to the server in order, and its state comes back.

/** @import { Catalogue, Changes, ServerState, Settings, SideName } from "./types.js" */

import { isLoading } from "../../../viewers/canvas/source.js";
import { SIDES, update } from "../../../viewers/canvas/store.js";
import { causeOf, Refusal, request, upload } from "./api.js";

const REST_MILLISECONDS = 350;
const RETRY_MILLISECONDS = 2000;
const IDLE_MILLISECONDS = 60_000;

export const session = {
  server: /** @type {ServerState} */ (await request("state")),
  catalogue: /** @type {Catalogue | null} */ (null),
  /** What went wrong on this side of the connection. */
  problem: "",
  /** What this side is busy with. */
  doing: "",
  connected: true,
  /** Counts the user's actions. */
  clock: 0,
};

/** Changes that the server has not confirmed: those on their way, and then those at rest. @type {Changes[]} */
const unconfirmed = [{}];
/** @type {(() => void)[]} */
const listeners = [];
let queue = Promise.resolve();
let queued = 0;
let timer = 0;
let runsAtRest = false;
let wake = () => {};

/** @param {() => void} listener called at once, and after every change */
export function onChange(listener) {
  listeners.push(listener);
  listener();
}

/** @param {Partial<typeof session>} changes */
export function announce(changes = {}) {
  Object.assign(session, changes);
  for (const listener of listeners) listener();
  update();
}

/** @template {Changes} T @param {T} base @param {Changes} changes @returns {T} */
function merged(base, changes) {
  const sides = SIDES.filter((name) => changes[name]).map((name) => [
    name,
    { ...base[name], ...changes[name], knobs: { ...base[name]?.knobs, ...changes[name]?.knobs } },
  ]);
  return { ...base, ...changes, ...Object.fromEntries(sides) };
}

/** As the controls have them. @returns {Settings} */
export function settings() {
  return merged(session.server.settings, unconfirmed.reduce(merged));
}

/** The names of the unconfirmed settings that bear on a side. @param {SideName} side */
export function touched(side) {
  const other = side === "a" ? "b" : "a";
  return unconfirmed
    .flatMap(Object.keys)
    .filter((name) => name !== other && name !== "next_question");
}

export const isPending = () => timer > 0 || queued > 0;
export const isBusy = () => session.server.status.busy || queued > 0 || runsAtRest;

/** What the server or this tab is busy with, or nothing. */
export function progressText() {
  const { connected, doing, server } = session;
  if (!connected) return "The server does not answer. Trying again";
  return doing || (server.status.busy ? server.status.text : "");
}

/** Set controls with no run, as while a question is being typed. @param {Changes} changes */
export function edit(changes) {
  unconfirmed.push(merged(unconfirmed.pop() ?? {}, changes));
  clearTimeout(timer);
  timer = setTimeout(rest, REST_MILLISECONDS);
  announce({ clock: session.clock + 1 });
}

// A run would slow the drawing that the slider is still waiting for.
function rest() {
  if (runsAtRest && isLoading()) timer = setTimeout(rest, REST_MILLISECONDS);
  else sendChanges();
}

function sendChanges() {
  flush(runsAtRest ? "run/compare" : "edit");
}

/** Set controls, and run once they rest. @param {Changes} changes */
export function change(changes) {
  if (!runsAtRest && isBusy()) enqueue(() => request("hold", {}));
  runsAtRest = true;
  edit(changes);
}

/** @param {string} task @param {Changes} changes @param {SideName} side */
export function run(task, changes = {}, side = "a") {
  edit(changes);
  flush(`run/${task}?side=${side}`);
}

/** Any other action. The controls go first, so that it sees them. @param {string} path */
export function act(path, doing = "", body = {}) {
  sendChanges();
  enqueue(async () => request(path, body), doing);
  return queue;
}

/** @param {string} path @param {File[]} files */
export function sendFiles(path, files) {
  sendChanges();
  enqueue(async () => {
    const entries = await upload(files, (share) =>
      announce({ doing: `Uploading: ${Math.floor(100 * share)}%` }),
    );
    announce({ doing: "Opening" });
    return request(path, entries);
  }, "Uploading");
  return queue;
}

/** After another screen has changed the session. */
export function refresh() {
  enqueue(() => request("state"));
}

/** @param {string} path */
function flush(path) {
  const changes = unconfirmed[unconfirmed.length - 1];
  clearTimeout(timer);
  [timer, runsAtRest] = [0, false];
  if (path === "edit" && !Object.keys(changes).length) return;
  unconfirmed.push({});
  enqueue(() => persistently(() => request(path, changes)).finally(() => unconfirmed.shift()));
}

/** @param {() => Promise<ServerState>} send */
function enqueue(send, doing = "") {
  queued += 1;
  announce({ clock: session.clock + 1, problem: "" });
  queue = queue.then(async () => {
    announce({ doing });
    try {
      receive(await send());
    } catch (error) {
      session.problem = causeOf(error);
    }
    queued -= 1;
    announce({ doing: "" });
    wake();
  });
}

/** @param {ServerState} server */
function receive(server) {
  if (server.version >= session.server.version) session.server = server;
}

function pause() {
  return new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
}

/** Tries until the server answers. @template T @param {() => Promise<T>} send @returns {Promise<T>} */
export async function persistently(send) {
  for (;;) {
    try {
      const reply = await send();
      session.connected = true;
      return reply;
    } catch (error) {
      if (error instanceof Refusal) throw error;
      announce({ connected: false });
      await pause();
    }
  }
}

// A browser has only a few connections to one server, so none is held while nothing is going on.
async function listen() {
  for (;;) {
    const { status, activity, version } = session.server;
    const waits = status.busy || activity;
    if (!waits) {
      await new Promise((resolve) => {
        wake = () => resolve(null);
        setTimeout(wake, IDLE_MILLISECONDS);
      });
    }
    const query = waits ? `?${new URLSearchParams({ after: `${version}`, activity })}` : "";
    try {
      receive(await persistently(() => request(`state${query}`)));
      announce();
    } catch (error) {
      announce({ problem: /** @type {Refusal} */ (error).message });
      await pause();
    }
  }
}

/** It makes the server load the model, so the first screen is drawn first. */
export async function loadCatalogue() {
  announce({ catalogue: await persistently(() => request("catalogue")) });
  wake();
}

listen();
addEventListener("online", () => wake());
addEventListener("pageshow", () => wake());
addEventListener("pagehide", () =>
  request("leave", unconfirmed.reduce(merged), true).catch(() => {}),
);

/** Whether a side's answer is for other settings than the controls show. @param {SideName} side */
export const isStale = (side) => session.server.sides[side].stale || touched(side).length > 0;
