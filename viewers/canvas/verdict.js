// What became of a label, from the very selection that is painted, so that it is never older.
// A ranking is cut in the browser, which is why this repeats viewers/reports/wording.py.

/** @import { Selection } from "./selection.js" */
/** @import { Footprint, Label } from "./types.js" */

const FATES = ["kept", "merged", "dropped", "never encoded"];

/** @param {Label} label @param {Footprint} footprint @param {Selection} selection */
export function verdict({ name, noun, point }, { size, under, cropped, hidden, place }, selection) {
  // Where a point lies is the same for every side, so it is said once, beside the list of labels.
  const after = place && !point ? ` ${place}` : "";
  const sampled = under.reduce((sum, [, count]) => sum + count, 0);
  if (!sampled) {
    const where = cropped ? "outside the crop" : `on no sampled ${noun}`;
    return { start: `${name} was `, fate: "never sampled", rest: `: it lies ${where}.${after}` };
  }
  const counts = FATES.map(() => 0);
  const lost = 1 - selection.kept.length / selection.owner.length;
  let [unmerged, chance] = [0, 0];
  for (const [tokens, count] of under) {
    counts[Math.min(...tokens.map((token) => fateOf(token, selection)))] += count;
    if (tokens.some((token) => selection.keeps(token) && !selection.blended.has(token)))
      unmerged += count;
    chance += (count * (1 - lost ** tokens.length)) / sampled;
  }

  const shares = FATES.flatMap((fate, at) =>
    counts[at] ? `${percent(counts[at], sampled)} ${fate}` : [],
  );
  const whole = percent(unmerged, sampled);
  if (whole !== percent(counts[0], sampled)) shares[0] += ` (${whole} unmerged)`;
  const part = sampled < size ? `of the ${percent(sampled, size)} that was sampled, ` : "";
  const luck = `; chance would keep ${percent(Math.round(1000 * chance), 1000)}`;
  const behind = hidden ? `; brighter tissue in the slab hides ${percent(hidden, sampled)}` : "";
  const parts = [size - sampled, hidden, counts[0] - hidden, ...counts.slice(1)];
  const most = Math.max(...parts);
  const extent = most === size ? "" : `${2 * most > size ? "mostly" : "partly"} `;
  return {
    start: `${name} was `,
    fate: extent + ["never sampled", "hidden", ...FATES][parts.indexOf(most)],
    rest: `: ${part}${shares.join(", ")}${luck}${behind}.${after}`,
  };
}

/** An index into `FATES`. @param {number} token @param {Selection} selection */
function fateOf(token, selection) {
  if (selection.owner[token] >= 0) return selection.keeps(token) ? 0 : 1;
  return selection.unencoded.has(token) ? 3 : 2;
}

/** @param {number} part @param {number} whole */
function percent(part, whole) {
  const rounded = Math.floor((200 * part + whole) / (2 * whole));
  if (rounded % 100 || !part || part === whole) return `${rounded}%`;
  return rounded ? "over 99%" : "under 1%";
}
