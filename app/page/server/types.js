// The JSON that inspect/description.py, survey/__init__.py and runtime.py write.

/**
 * @typedef {"a" | "b"} SideName
 * @typedef {boolean | number | string} KnobValue
 * @typedef {{id: string, title: string, about: string, holds: string}} HistoryEntry
 * @typedef {{text: string, busy: boolean, failed: boolean}} Status
 */

/**
 * @typedef {object} SideSettings
 * @property {string | null} method
 * @property {boolean} preset
 * @property {string} encoder
 * @property {Record<string, Record<string, KnobValue>>} knobs
 * @property {string} question
 * @property {number | null} tiles for this side alone, like `frames`
 * @property {number | null} frames
 * @property {{method: string | null, preset: boolean, toggled: string}[]} strokes
 */

/**
 * @typedef {Record<SideName, SideSettings> & Record<string, any>} Settings
 * @typedef {Partial<Record<SideName, Partial<SideSettings>>> & Record<string, any>} Changes
 */

/**
 * @typedef {object} Input
 * @property {string} name
 * @property {string} kind
 * @property {string} layout_kind the kind that a method takes it for
 * @property {boolean} stacked whether numbered pictures were taken for one clip or scan
 * @property {boolean} is_chat whether it has several pictures, or earlier turns
 * @property {string} noun
 * @property {number} count
 * @property {string} facts
 * @property {string} seen
 * @property {string[]} notes
 * @property {number[]} pages those of a document that are open
 * @property {string} pages_text
 * @property {number} page_count
 * @property {number | null} series
 * @property {Record<string, string>} all_series
 * @property {boolean} in_hounsfield
 * @property {boolean} has_own_labels
 * @property {boolean} masked
 */

/**
 * @typedef {object} SideState
 * @property {string} method
 * @property {string | null} overlay
 * @property {string | null} before the overlay of the same recipe in the previous turn
 * @property {boolean} outdated
 * @property {boolean} paintable whether the overlay's tokens are those that the settings give
 * @property {boolean} stale
 * @property {boolean} recorded
 * @property {string} answer HTML
 * @property {boolean} long whether the answer is shown as a diff that scrolls
 * @property {string} verdict HTML
 * @property {string} source the recipe that the answer came from
 * @property {string} recipe_file
 * @property {number[]} skipped the encoder blocks that the settings skip
 * @property {string} other_reductions the rest of that encoder
 * @property {boolean} explainable
 * @property {string | null} why
 * @property {string | null} repair
 * @property {{percent: number, agreed: number, length: number, mean_kl: number}[]} curve
 */

/**
 * @typedef {object} Turn
 * @property {string} question
 * @property {string} unpruned
 * @property {Partial<Record<SideName, {source: string, html: string}>>} sides
 */

/**
 * @typedef {object} SurveyRow
 * @property {string} method
 * @property {string} title
 * @property {string} summary
 * @property {string} mark
 * @property {string} excess why its figures cannot be compared, if it kept too many tokens
 * @property {string | null} overlay
 * @property {string} refusal
 * @property {SurveyResult | null} result
 */

/**
 * @typedef {object} SurveyResult
 * @property {string} answer
 * @property {string} html
 * @property {boolean} same
 * @property {number} kept
 * @property {number} kl
 * @property {number} milliseconds
 * @property {string} time
 * @property {number} speedup
 */

/**
 * @typedef {object} ServerState
 * @property {number} version
 * @property {string} activity what the server is loading
 * @property {number} encoder_depth
 * @property {number | null} most_frames how many fit the model, once it has loaded
 * @property {Settings} settings
 * @property {Status} status
 * @property {Status | null} message
 * @property {Input} input
 * @property {string} scene
 * @property {Record<SideName, SideState>} sides
 * @property {{sides: SideName[], name: string, html: string, stale: boolean}[]} unpruned
 * @property {boolean} answered whether the turn on show can be followed up
 * @property {number} turn the one on show
 * @property {Turn[]} turns
 * @property {string[]} attached the pictures that wait for the next question
 * @property {string | null} finished the scene's latest finished comparison
 * @property {HistoryEntry[]} history
 * @property {SurveyRow[] | null} survey
 * @property {string} benchmark HTML
 */

/**
 * @typedef {object} Knob
 * @property {string} name
 * @property {KnobValue} default
 * @property {boolean} whole
 * @property {string} help
 * @property {number | null} low
 * @property {number | null} high
 * @property {string[]} choices
 */

/**
 * @typedef {object} Method
 * @property {string} name
 * @property {string} title
 * @property {string} summary
 * @property {string} source
 * @property {string | null} paper
 * @property {boolean} control
 * @property {string[]} suits
 * @property {Knob[]} knobs
 */

/**
 * @typedef {object} Catalogue
 * @property {Method[]} methods
 * @property {Record<string, string>} encoders
 * @property {number} frames
 * @property {string} precision the one to start in
 * @property {Record<string, string>} precisions a sentence on each that this machine has
 * @property {string[]} metrics
 */

export {};
