// The JSON that viewers/canvas/scene.py and viewers/shapes/drawing.py write.

/**
 * @typedef {[number, number]} Point
 * @typedef {[number, number, number, number]} Box x0, y0, x1, y1 in the input's pixels
 * @typedef {[number, number, number, number]} Rect x, y, width and height on a canvas
 * @typedef {[number, number, number]} Voxel a slice, row and column
 * @typedef {"axial" | "coronal" | "sagittal"} Plane
 * @typedef {"circle" | "diamond" | "triangle" | "square"} Glyph
 */

/**
 * @typedef {object} Scene
 * @property {string} path
 * @property {"image" | "video" | "volume" | "album"} kind
 * @property {string} noun
 * @property {string} fingerprint
 * @property {Plane} plane of the frames
 * @property {number} count
 * @property {number} width
 * @property {number} height
 * @property {number} aspect
 * @property {Point[] | null} sizes of an album's pictures, as each has its own
 * @property {number[]} sampled
 * @property {number[] | null} seconds
 * @property {number[]} pages a document's, by frame
 * @property {number[] | null} spacing
 * @property {number[] | null} source_numbers
 * @property {Point[]} slabs the first and last slice behind each sampled frame, if it is projected
 * @property {Box} crop
 * @property {Scan | null} scan
 * @property {Label[]} labels
 * @property {number | null} lesion the label to go to first
 * @property {string} outline which labels are outlined at first
 * @property {string} [opened] the same for as long as the input and its mask are
 * @property {number} [first_frame] the picture to go to first
 */

/**
 * @typedef {object} Scan
 * @property {Point} window
 * @property {boolean} inverted
 * @property {string} unit
 * @property {number[][]} to_patient
 * @property {Record<Plane, Section>} sections
 */

/**
 * The scan's axes, of [slice, row, column], that run into, down and across a plane.
 * @typedef {object} Section
 * @property {number} into
 * @property {number} down
 * @property {number} across
 * @property {boolean} flipped whether `down` runs against its axis
 * @property {string} letters the patient's sides at the top, bottom, left and right, if known
 */

/**
 * @typedef {object} Label
 * @property {number} value
 * @property {string} name
 * @property {string} size
 * @property {string} noun of the frames that it lies on
 * @property {number[] | null} [point] x, y, z and diameter in mm, if it was marked as a point
 * @property {string | null} [place] where that point lies, in words
 * @property {{frame: number, x: number, y: number, radius: number}} location
 */

/**
 * @typedef {object} Footprint
 * @property {number} size
 * @property {[number[], number][]} under some tokens, and the voxels beneath them
 * @property {number} cropped
 * @property {number} hidden
 * @property {string | null} place where a point or an event lies
 */

/**
 * @typedef {object} Token
 * @property {number} id
 * @property {string} place
 * @property {number} frame
 * @property {number[]} frames
 * @property {boolean} overview
 * @property {Box} box
 */

/**
 * @typedef {object} Overlay
 * @property {string} title
 * @property {string} summary
 * @property {string} score_meaning
 * @property {number} percent
 * @property {number} keep
 * @property {number[] | null} keep_at
 * @property {number[]} sampled the scene's, unless the side has frames of its own
 * @property {Point[]} slabs
 * @property {Token[]} tokens
 * @property {Ranking | null} ranking
 * @property {Record<number, Footprint>} footprints by label
 */

/**
 * @typedef {object} Ranking
 * @property {number[]} order
 * @property {number[] | null} redundancy
 * @property {number} stride
 * @property {number[] | null} mean_residual
 */

/**
 * @typedef {object} Layer
 * @property {"fill" | "hatch" | "outline" | "line" | "glyph" | "tag" | "badge" | "text"} kind
 * @property {Box[]} boxes
 * @property {string[]} colours
 * @property {number} width
 * @property {Glyph | null} glyph
 * @property {string[]} texts
 * @property {string[]} inks
 * @property {number} room
 * @property {number[]} tokens
 * @property {boolean} while_kept
 */

/**
 * @typedef {object} Panel
 * @property {number[]} frames
 * @property {boolean} overview
 * @property {number} token_width
 * @property {Layer[]} layers
 * @property {Box[]} cells
 * @property {number[]} groups
 */

/**
 * @typedef {object} Key
 * @property {string} text
 * @property {string | null} fill
 * @property {string | null} edge
 * @property {Glyph | "slash" | null} glyph
 * @property {string | null} ink
 * @property {string[]} ramp
 * @property {string} start
 * @property {number | null} up_to
 */

/**
 * @typedef {object} SelectionData
 * @property {number[]} owner
 * @property {string[]} roles
 * @property {number[] | null} order
 * @property {number[] | null} weights
 * @property {number[] | null} scores
 * @property {number[]} unencoded
 * @property {number[]} blended the kept tokens that others are merged into
 * @property {{windows: DepthWindow[], change: number[]} | null} depth
 */

/** @typedef {{first: number, last: number, budget: number, representatives: number[]}} DepthWindow */

/**
 * A finding has no name, views or steps.
 * @typedef {object} View
 * @property {{panels: Panel[], legend: Key[], grey: boolean, caption: string}} drawing
 * @property {SelectionData} selection
 * @property {string} [view]
 * @property {Record<string, string>} [views]
 * @property {{noun: string, last: number | null} | null} [steps]
 * @property {number | null} [frame] where a word's evidence is strongest
 */

export {};
