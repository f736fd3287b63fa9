// A rectangle of a canvas that shows one frame, and the marks that can be made in its pixels.

/** @import { Box, Glyph, Plane, Point, Rect } from "./types.js" */

import { frameImage, framePlane, sectionOf } from "./images.js";
import { palette, rgba } from "./palette.js";
import { frameSize } from "./store.js";

/** @param {number} size */
export const font = (size, weight = 600) => `${weight} ${size}px system-ui, sans-serif`;

const HATCH_PITCH = 12;

/** The largest rectangle of this aspect that fits, centred. @param {Rect} space @param {number} aspect @returns {Rect} */
export function fit([x, y, width, height], aspect) {
  const w = Math.floor(Math.min(width, height * aspect));
  const h = Math.floor(w / aspect);
  return [Math.round(x + (width - w) / 2), Math.round(y + (height - h) / 2), w, h];
}

/** @param {Box} box @param {Point} point */
export function contains([x0, y0, x1, y1], [x, y]) {
  return x >= x0 && x < x1 && y >= y0 && y < y1;
}

export class Viewport {
  /**
   * `rect` is where the whole frame of `size` pixels lies, and `clip` is the part of it on show.
   * @param {CanvasRenderingContext2D} ctx @param {Rect} rect
   * @param {{frame: number, overview?: boolean, plane?: Plane, size?: Point, clip?: Rect}} options
   */
  constructor(ctx, rect, { frame, overview = false, plane = framePlane(), size, clip = rect }) {
    this.ctx = ctx;
    this.rect = rect;
    this.clip = clip;
    this.frame = frame;
    this.overview = overview;
    this.plane = plane;
    /** @type {Point} */
    this.size = size ?? frameSize(frame);
  }

  /** Whether a panel, or a token, belongs here. @param {{frames: number[], overview: boolean}} part */
  shows({ frames, overview }) {
    return overview === this.overview && frames.includes(this.frame);
  }

  /** Zoom and padding both overhang the frame. @param {() => void} draw @param {Rect} rect */
  clipped(draw, rect = this.clip) {
    this.ctx.save();
    this.ctx.beginPath();
    this.ctx.rect(...rect);
    this.ctx.clip();
    draw();
    this.ctx.restore();
  }

  /** On whole pixels, so that neighbours leave no seam. @param {Box} box @returns {Rect} */
  place([x0, y0, x1, y1]) {
    const [left, top, width, height] = this.rect;
    const [across, down] = [width / this.size[0], height / this.size[1]];
    const [x, y] = [Math.round(left + x0 * across), Math.round(top + y0 * down)];
    return [x, y, Math.round(left + x1 * across) - x, Math.round(top + y1 * down) - y];
  }

  /** @param {Box} box @returns {Point} */
  centre(box) {
    const [x, y, width, height] = this.place(box);
    return [x + width / 2, y + height / 2];
  }

  /** The source pixel under a point of the canvas. @param {number} x @param {number} y @returns {Point | null} */
  locate(x, y) {
    const [[left, top, width, height], [x0, y0, w, h]] = [this.rect, this.clip];
    if (!contains([x0, y0, x0 + w, y0 + h], [x, y])) return null;
    return [((x - left) / width) * this.size[0], ((y - top) / height) * this.size[1]];
  }

  /** @param {CanvasImageSource | null} fallback for while the frame loads */
  picture(fallback = null) {
    const image = frameImage(this.frame, this.plane) ?? fallback;
    this.ctx.imageSmoothingQuality = "high";
    if (image) this.ctx.drawImage(image, ...this.rect);
    else this.fill([0, 0, ...this.size], palette.veil);
    return image;
  }

  desaturate() {
    this.ctx.globalCompositeOperation = "saturation";
    this.fill([0, 0, ...this.size], palette.blank);
    this.ctx.globalCompositeOperation = "source-over";
  }

  /** @param {Path2D} path in source pixels */
  #onCanvas(path) {
    const [[left, top, across, down], placed] = [this.rect, new Path2D()];
    placed.addPath(path, { a: across / this.size[0], d: down / this.size[1], e: left, f: top });
    return placed;
  }

  /** @param {Path2D} path in source pixels @param {string} colour @param {number} width */
  trace(path, colour, width) {
    Object.assign(this.ctx, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
    this.ctx.stroke(this.#onCanvas(path));
  }

  /** Show the bare picture again inside a path. @param {Path2D} path in source pixels */
  uncover(path) {
    this.ctx.save();
    this.ctx.clip(this.#onCanvas(path));
    this.picture();
    this.ctx.restore();
  }

  /** @param {Point} point in source pixels @param {number} radius on screen @param {string} colour */
  ring(point, radius, colour) {
    Object.assign(this.ctx, { strokeStyle: colour, lineWidth: 1.5 });
    this.ctx.setLineDash([5, 4]);
    this.ctx.stroke(new Path2D(shapePath("circle", ...this.centre([...point, ...point]), radius)));
    this.ctx.setLineDash([]);
  }

  /** @param {Box} box @param {string} colour */
  fill(box, colour) {
    this.ctx.fillStyle = colour;
    this.ctx.fillRect(...this.place(box));
  }

  /** @param {Box} box @param {string} colour @param {number} width */
  stroke(box, colour, width) {
    const [x, y, w, h] = this.place(box);
    Object.assign(this.ctx, { strokeStyle: colour, lineWidth: width });
    this.ctx.strokeRect(x + width / 2, y + width / 2, w - width, h - width);
  }

  /** @param {Point} from @param {Point} to @param {string} colour @param {number} width */
  line(from, to, colour, width) {
    const { ctx } = this;
    Object.assign(ctx, { strokeStyle: colour, lineWidth: width });
    ctx.beginPath();
    ctx.moveTo(...from);
    ctx.lineTo(...to);
    ctx.stroke();
  }

  /** In a corner, which leaves what the token shows uncovered. @param {Box} box @param {Glyph} shape @param {string} colour */
  glyph(box, shape, colour) {
    const [x, y, w, h] = this.place(box);
    const radius = Math.min(6, Math.min(w, h) / 4);
    if (radius >= 2) drawShape(this.ctx, shape, x + radius + 2, y + radius + 2, radius, colour);
  }

  /** @param {Box} box @param {Glyph} shape @param {string} colour @param {number} radius */
  mark(box, shape, colour, radius) {
    drawShape(this.ctx, shape, ...this.centre(box), radius, colour);
  }

  /**
   * Text on a plate. `anchor` says which point of the plate lies at x, y: [0, 0] is top left.
   * @param {string} text @param {Point} point
   * @param {{anchor?: Point, size?: number, ink?: string, ground?: string, pad?: number}} style
   */
  plate(text, [x, y], { anchor = [0, 0], size = 12, ink = "#fff", ground, pad = 3 } = {}) {
    const { ctx } = this;
    ctx.font = font(size);
    const [w, h] = [ctx.measureText(text).width + 2 * pad, size + pad + 1];
    const [left, top] = [x - anchor[0] * w, y - anchor[1] * h];
    ctx.fillStyle = ground ?? rgba(palette.veil, 0.75);
    ctx.fillRect(left, top, w, h);
    Object.assign(ctx, { fillStyle: ink, textAlign: "left", textBaseline: "middle" });
    ctx.fillText(text, left + pad, top + h / 2 + 0.5);
  }

  /** Centred, with a dark rim so that it reads on any picture. @param {string} text @param {Point} point @param {number} size @param {string} colour */
  write(text, point, size, colour) {
    const { ctx } = this;
    Object.assign(ctx, { font: font(size), textAlign: "center", textBaseline: "middle" });
    Object.assign(ctx, {
      strokeStyle: palette.veil,
      lineWidth: 2.5,
      lineJoin: "round",
      fillStyle: colour,
    });
    ctx.strokeText(text, ...point);
    ctx.fillText(text, ...point);
  }

  /** Never sampled: hatched and left bright, where a dropped region is plain and dark. @param {Box} box */
  hatch(box, opacity = 0.5) {
    const [left, top, width, height] = this.clip;
    const lines = () => {
      for (let start = left - height; start < left + width; start += HATCH_PITCH) {
        this.line([start, top + height], [start + height, top], rgba(palette.unseen, opacity), 1);
      }
    };
    this.clipped(lines, this.place(box));
  }

  /** The patient's directions, at the edges of what is on show. */
  orientation() {
    const [x, y, w, h] = this.clip;
    /** @type {Point[]} */
    const anchors = [
      [0.5, 0],
      [0.5, 1],
      [0, 0.5],
      [1, 0.5],
    ];
    [...sectionOf(this.plane).letters].forEach((letter, index) => {
      const anchor = anchors[index];
      const point = /** @type {Point} */ ([x + anchor[0] * w, y + anchor[1] * h]);
      this.plate(letter, point, { anchor, size: 11 });
    });
  }
}

/** @param {Glyph} shape @param {number} x @param {number} y @param {number} r */
export function shapePath(shape, x, y, r) {
  return {
    diamond: `M${x} ${y - r} L${x + r} ${y} L${x} ${y + r} L${x - r} ${y} Z`,
    triangle: `M${x} ${y - r} L${x + r} ${y + r * 0.8} L${x - r} ${y + r * 0.8} Z`,
    square: `M${x - r} ${y - r} h${2 * r} v${2 * r} h${-2 * r} Z`,
    circle: `M${x - r} ${y} a${r} ${r} 0 1 0 ${2 * r} 0 a${r} ${r} 0 1 0 ${-2 * r} 0`,
  }[shape];
}

/**
 * @param {CanvasRenderingContext2D} ctx @param {Glyph} shape
 * @param {number} x @param {number} y @param {number} radius @param {string} colour
 */
function drawShape(ctx, shape, x, y, radius, colour) {
  const path = new Path2D(shapePath(shape, x, y, radius));
  Object.assign(ctx, { fillStyle: colour, strokeStyle: palette.veil, lineWidth: 1.5 });
  ctx.stroke(path);
  ctx.fill(path);
}
