/**
 * @typedef {{box: FlameBox | null, x: number, width: number}} FlameSlot With no box, it stands for many narrow ones.
 * @typedef {{slots: FlameSlot[], ticks: number[]}} FlameRow The ticks are where a match lies in what is too narrow to see.
 */

/** Where the boxes of a zoomed tree go. Rows are worked out as they are asked for. */
class FlameLayout {
  /** Boxes narrower than this many pixels are drawn as one. */
  static narrowest = 1;
  static tickWidth = 4;

  /** @param {FlameBox} zoomed @param {number} width @param {FlameMatches | null} matches */
  constructor(zoomed, width, matches) {
    this.zoomed = zoomed;
    this.width = width;
    this.matches = matches;
    /** @type {FlameRow[]} */
    this.rows = zoomed.path().map((box) => ({ slots: [{ box, x: 0, width }], ticks: [] }));
    this.row(this.rows.length + 256);
  }

  /** How many rows there are, or may be. */
  get height() {
    return this.rows[this.rows.length - 1].slots.length === 0 ? this.rows.length : this.zoomed.tree.profile.depth + 1;
  }

  /** @param {number} depth @returns {FlameRow} */
  row(depth) {
    const { rows } = this;
    while (rows.length <= depth && rows[rows.length - 1].slots.length > 0) rows.push(this.rowBelow(rows[rows.length - 1]));
    return rows[depth] ?? { slots: [], ticks: [] };
  }

  /** @param {FlameRow} above */
  rowBelow(above) {
    const { narrowest, tickWidth } = FlameLayout;
    const { matches } = this;
    const scale = this.width / this.zoomed.weight;
    /** @type {FlameRow} */
    const row = { slots: [], ticks: [] };
    for (const { box: parent, x: start } of above.slots) {
      let x = start;
      let rest = 0;
      for (const box of parent?.children ?? []) {
        const width = box.weight * scale;
        const clear = x + rest >= (row.ticks.at(-1) ?? -Infinity) + tickWidth;
        if (matches && clear && width < tickWidth && (width < narrowest ? matches.weightIn(box) > 0 : matches.has(box))) row.ticks.push(x + rest);
        if (width < narrowest) {
          rest += width;
        } else {
          row.slots.push({ box, x, width });
          x += width;
        }
      }
      if (rest >= narrowest) row.slots.push({ box: null, x, width: rest });
    }
    return row;
  }

  /** @param {number} depth @param {number} at */
  boxAt(depth, at) {
    return this.row(depth).slots.find(({ x, width }) => at >= x && at < x + width)?.box ?? null;
  }

  /** @param {FlameBox} box */
  slotOf(box) {
    return this.row(box.depth).slots.find((slot) => slot.box === box);
  }

  /** @param {FlameBox} box @param {number} step 1 for the right, or -1. */
  beside(box, step) {
    const boxes = this.row(box.depth).slots.flatMap((slot) => slot.box ?? []);
    return boxes[boxes.indexOf(box) + step] ?? box;
  }

  /** Returns the heaviest box that is drawn below one, or that box. @param {FlameBox} box */
  below(box) {
    return this.row(box.depth + 1).slots.find((slot) => slot.box?.parent === box)?.box ?? box;
  }

  /** Returns the end of the heaviest path down from a box. @param {FlameBox} box */
  deepest(box) {
    for (let next = this.below(box); next !== box; next = this.below(box)) box = next;
    return box;
  }

  /** Returns the box to zoom to, so that another is wide enough to read. @param {FlameBox} box */
  frameFor(box) {
    const path = box.path();
    const shows = (/** @type {FlameBox} */ frame) => (box.weight / frame.weight) * this.width >= Math.min(60, this.width);
    return path.includes(this.zoomed) && shows(this.zoomed) ? this.zoomed : (path.find(shows) ?? box);
  }
}
