// Merge maps: groups of cells in their mean colour, outlined.

import { palette, rgba } from "./palette.js";
import { state } from "./store.js";

// For each owner of more than one cell, the mean of its cells' colours.
export function groupColours(owners, colours) {
  const sums = new Map();
  owners.forEach((owner, cell) => {
    if (owner < 0) return;
    if (!sums.has(owner)) sums.set(owner, [0, 0, 0, 0]);
    const sum = sums.get(owner);
    for (const channel of [0, 1, 2]) sum[channel] += colours[3 * cell + channel];
    sum[3] += 1;
  });
  const means = new Map();
  for (const [owner, [red, green, blue, size]] of sums) {
    if (size > 1) means.set(owner, `rgb(${red / size} ${green / size} ${blue / size})`);
  }
  return means;
}

// `cells` are {box, owner}. A cell that is alone keeps its pixels.
export function drawGroups(viewport, cells, colours, lit) {
  for (const { box, owner } of cells) {
    if (colours.has(owner)) viewport.fill(box, colours.get(owner));
  }
  const small = cells.length > 0 && viewport.place(cells[0].box)[2] < 14;
  const grouped = cells.filter(({ owner }) => (small ? colours.has(owner) : owner >= 0));
  // A fine mesh of yellow would wash a photo out, and a dark one would vanish on a scan.
  const dark = small && state.scene.kind !== "volume";
  outlineGroups(viewport, grouped, rgba(dark ? palette.veil : palette.border, small ? 0.45 : 0.75), 1);
  if (lit !== undefined) lightUp(viewport, cells.filter(({ owner }) => owner === lit));
}

export function lightUp(viewport, cells) {
  for (const { box } of cells) viewport.fill(box, rgba(palette.kept, 0.35));
  outlineGroups(viewport, cells, palette.veil, 4);
  outlineGroups(viewport, cells, palette.kept, 2);
}

function outlineGroups(viewport, cells, colour, lineWidth) {
  // An edge that a group has twice lies inside that group.
  const edges = new Map();
  for (const { box, owner } of cells) {
    const [x, y, w, h] = viewport.place(box);
    for (const edge of [[x, y, w, 0], [x, y + h, w, 0], [x, y, 0, h], [x + w, y, 0, h]]) {
      const key = (edge[0] * 65536 + edge[1]) * 2 + (edge[2] ? 1 : 0);
      if (edges.get(key)?.owner === owner) edges.delete(key);
      else edges.set(key, { owner, edge });
    }
  }
  const path = new Path2D();
  const shift = (lineWidth % 2) / 2;
  for (const { edge: [x, y, w, h] } of edges.values()) {
    path.moveTo(x + shift, y + shift);
    path.lineTo(x + w + shift, y + h + shift);
  }
  Object.assign(viewport.ctx, { strokeStyle: colour, lineWidth, lineCap: "square" });
  viewport.ctx.stroke(path);
}
