// A selection as the server sends it, with the look-ups that drawing needs.

export class Selection {
  constructor({ kept, owner, weights = null, order = null, scores = null, annotations = [] }) {
    Object.assign(this, { kept, owner, weights, order, scores });
    this.annotations = Object.fromEntries(annotations.map((found) => [found.type, found]));
    this.roles = owner.map((to, token) => (to < 0 ? "dropped" : to === token ? "kept" : "merged"));
    for (const token of this.annotations.roles?.anchors ?? []) this.roles[token] = "anchor";
    for (const token of this.annotations.roles?.retrieved ?? []) this.roles[token] = "retrieved";
    this.ranks = new Map(order?.map((token, rank) => [token, rank]));
    this.merges = this.roles.includes("merged");
  }

  static keeping(tokens, total, rest = {}) {
    const owner = Array(total).fill(-1);
    for (const token of tokens) owner[token] = token;
    return new Selection({ kept: [...tokens].sort((a, b) => a - b), owner, ...rest });
  }

  keeps(token) {
    return this.owner[token] === token;
  }

  groupOf(token) {
    const owner = this.owner[token];
    return owner < 0 ? [token] : [...this.owner.keys()].filter((t) => this.owner[t] === owner);
  }

  // As it stood after `count` picks, cuts or rounds of merging.
  rewound(count) {
    const total = this.owner.length;
    if (this.order) {
      const order = this.order.slice(0, count);
      return Selection.keeping(order, total, { order, scores: this.scores });
    }
    const owner = (this.annotations.cuts ?? this.annotations.merge_stages).owners[count - 1] ?? [...Array(total).keys()];
    return new Selection({ kept: owner.filter((to, token) => to === token), owner });
  }
}
