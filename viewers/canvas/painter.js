// Paints a drawing that Python has worked out, as viewers/figures/painter.py does on a figure.

/** @import { Box, Layer, Point, View } from "./types.js" */
/** @import { Viewport } from "./viewport.js" */

import { palette, rgba, VEILS } from "./palette.js";
import { clamp } from "./store.js";
import { contains } from "./viewport.js";

// A token's side, in screen pixels.
const FULL_WIDTH = 30;

/**
 * @param {Viewport} viewport @param {View["drawing"]} drawing
 * @param {(token: number) => boolean} keeps
 */
export function paintDrawing(viewport, drawing, keeps) {
  if (drawing.grey) viewport.desaturate();
  for (const panel of drawing.panels.filter((found) => viewport.shows(found))) {
    const side = (panel.token_width * viewport.rect[2]) / viewport.size[0];
    for (const layer of panel.layers.filter(({ room }) => side >= room)) {
      for (const index of layer.boxes.keys()) {
        const shows = !layer.tokens.length || keeps(layer.tokens[index]) === layer.while_kept;
        if (shows) paintShape(viewport, layer, index, side);
      }
    }
  }
}

/** @param {Viewport} viewport @param {Layer} layer @param {number} index @param {number} side */
function paintShape(viewport, layer, index, side) {
  const [box, colour] = [layer.boxes[index], layer.colours[index % layer.colours.length]];
  const [x, y, w, h] = viewport.place(box);
  const width = layer.width * clamp(side / FULL_WIDTH, 0.4, 1.25);
  const size = clamp(side / 4, 9, 12);
  switch (layer.kind) {
    case "fill":
      return viewport.fill(box, colour);
    case "hatch":
      return viewport.hatch(box);
    case "outline":
      return viewport.stroke(box, colour, width);
    case "line":
      return viewport.line([x, y], [x + w, y + h], colour, width);
    case "glyph":
      return viewport.mark(box, layer.glyph ?? "circle", colour, clamp(Math.min(w, h) / 2, 1, 8));
    case "tag":
    case "badge":
      return viewport.plate(layer.texts[index], [x, y], {
        size: layer.kind === "badge" ? clamp(side / 2.6, 9, 15) : size,
        pad: 2,
        ground: colour,
        ink: layer.inks[index],
      });
    case "text":
      return viewport.write(layer.texts[index], viewport.centre(box), size, colour);
  }
}

/** The group under a point, or null. @param {Viewport} viewport @param {View["drawing"]} drawing @param {Point} point */
export function groupAt(viewport, drawing, point) {
  const panel = drawing.panels.find((found) => viewport.shows(found));
  return panel?.groups[panel.cells.findIndex((cell) => contains(cell, point))] ?? null;
}

/**
 * Light a group's cells. If it has several, all else is dimmed, and each points to `leader`.
 * @param {Viewport} viewport @param {View["drawing"]} drawing @param {number} group
 * @param {Box | undefined} leader its representative's box, if that lies in this viewport
 */
export function lightUp(viewport, drawing, group, leader) {
  const isAlone =
    drawing.panels.flatMap(({ groups }) => groups.filter((one) => one === group)).length < 2;
  for (const { cells, groups } of drawing.panels.filter((found) => viewport.shows(found))) {
    const own = cells.filter((_, index) => groups[index] === group);
    for (const cell of isAlone ? [] : cells.filter((_, index) => groups[index] !== group))
      viewport.fill(cell, VEILS.dropped);
    for (const cell of own) {
      viewport.fill(cell, rgba(palette.kept, 0.25));
      viewport.stroke(cell, palette.kept, 1.5);
    }
    if (isAlone || !leader) continue;
    for (const cell of own)
      viewport.line(viewport.centre(cell), viewport.centre(leader), rgba(palette.border, 0.7), 1);
    viewport.stroke(leader, palette.border, 3.5);
  }
}

/** @param {Viewport} viewport @param {Box} box */
export function markChosen(viewport, box) {
  viewport.stroke(box, palette.veil, 4);
  viewport.stroke(box, palette.labels[0], 3);
}
