/**
 * @typedef {object} FlameData What WriteData writes.
 * @property {string} title
 * @property {number} start Milliseconds since 1970, or 0.
 * @property {number} duration Nanoseconds.
 * @property {string[]} notes
 * @property {FlameEvent[]} events
 * @property {number} event The event to show first.
 * @property {boolean} difference
 * @property {FlameKind[]} kinds
 * @property {string[]} strings
 * @property {number[]} frames Seven numbers each: the strings of name, object, package and file; line; kind; the length
 *   of the name without its qualifiers.
 * @property {number[]} rows For each stack: how many frames it shares with the one before, how many follow, those
 *   frames, its value for each event and, in a difference, the base's values.
 *
 * @typedef {{name: string, unit: string, period: number}} FlameEvent
 * @typedef {{name: string, hue: number, saturation: number}} FlameKind
 * @typedef {{name: string, own: number, kind: FlameKind, shade: number}} FlameFunction
 * @typedef {{object: string, pkg: string, file: string, line: number}} FlamePlace
 */

/** One column of values, spread over the nodes and the functions of a profile. */
class FlameWeights {
  /** @param {FlameProfile} profile @param {number} column Negative for the base of a profile that has none. */
  constructor(profile, column) {
    const { parent, end, functionOf, rowNodes, rowValues, data } = profile;
    this.self = new Float64Array(parent.length);
    this.functionSelf = new Float64Array(profile.functions.length);
    this.functionTotal = new Float64Array(profile.functions.length);
    this.total = this.self;
    if (column < 0) return;
    rowNodes.forEach((node, row) => (this.self[node] = data.rows[rowValues[row] + column]));
    this.total = this.self.slice();
    for (let node = parent.length - 1; node > 0; node--) this.total[parent[node]] += this.total[node];
    // A recursive function counts once: at its outermost node.
    const countedUntil = new Int32Array(profile.functions.length);
    for (let node = 1; node < parent.length; node++) {
      const fn = functionOf[node];
      this.functionSelf[fn] += this.self[node];
      if (node >= countedUntil[fn]) {
        this.functionTotal[fn] += this.total[node];
        countedUntil[fn] = end[node];
      }
    }
  }
}

/** The stacks as a tree of source lines, in flat arrays. Node 0 is the root, and a node's subtree follows it. */
class FlameProfile {
  /** @param {FlameData} data */
  constructor(data) {
    this.data = data;
    /** @type {FlameFunction[]} */
    this.functions = [];
    const width = data.events.length * (data.difference ? 2 : 1);
    let nodes = 1;
    let rows = 0;
    for (let at = 0; at < data.rows.length; at += 2 + data.rows[at + 1] + width, rows++) nodes += data.rows[at + 1];
    this.parent = new Int32Array(nodes);
    this.end = new Int32Array(nodes);
    this.frameOf = new Int32Array(nodes);
    this.functionOf = new Int32Array(nodes);
    this.rowNodes = new Int32Array(rows);
    this.rowValues = new Int32Array(rows);
    this.depth = 0;
    this.readRows(this.readFunctions(), width);
    this.event = data.events[data.event] ?? { name: '', unit: 'samples', period: 0 };
    this.values = this.base = new FlameWeights(this, -1);
    /** What the base's values are multiplied by. */
    this.baseScale = 1;
  }

  /** Returns each frame's function. Frames come sorted by name. */
  readFunctions() {
    const { frames, strings, kinds } = this.data;
    const functionOfFrame = new Int32Array(frames.length / 7);
    /** @type {Map<number, number>} */
    const known = new Map();
    for (let frame = 0; frame < functionOfFrame.length; frame++) {
      const name = strings[frames[7 * frame]];
      const kind = kinds[frames[7 * frame + 5]];
      // Names alone tell functions apart: a base from a folded file knows no more.
      const key = 2 * frames[7 * frame] + Number(kind.name === 'process');
      if (!known.has(key)) {
        let hash = 0;
        for (let i = Math.max(0, name.length - 12); i < name.length; i++) hash = (31 * hash + name.charCodeAt(i)) % 8191;
        known.set(key, this.functions.push({ name, own: frames[7 * frame + 6], kind, shade: hash % 8 }) - 1);
      }
      functionOfFrame[frame] = known.get(key) ?? 0;
    }
    return functionOfFrame;
  }

  /** @param {Int32Array} functionOfFrame @param {number} width */
  readRows(functionOfFrame, width) {
    const { rows } = this.data;
    const path = [0];
    let next = 1;
    for (let at = 0, row = 0; at < rows.length; at += width, row++) {
      const shared = rows[at++];
      while (path.length > shared + 1) this.end[path.pop() ?? 0] = next;
      for (let count = rows[at++]; count > 0; count--, next++) {
        this.parent[next] = path[path.length - 1];
        this.frameOf[next] = rows[at++];
        this.functionOf[next] = functionOfFrame[this.frameOf[next]];
        path.push(next);
      }
      this.depth = Math.max(this.depth, path.length);
      this.rowNodes[row] = next - 1;
      this.rowValues[row] = at;
    }
    for (const node of path) this.end[node] = next;
  }

  /** @param {number} index @param {boolean} byShare Whether the base is scaled to the same total. */
  selectEvent(index, byShare) {
    const { events, difference } = this.data;
    if (index >= events.length) return;
    this.event = events[index];
    this.values = new FlameWeights(this, index);
    if (difference) this.base = new FlameWeights(this, events.length + index);
    const [now, before] = [this.values.total[0], this.base.total[0]];
    this.baseScale = byShare && now > 0 && before > 0 ? now / before : 1;
  }

  /** @param {number} node @returns {FlamePlace} */
  place(node) {
    const { frames, strings } = this.data;
    const at = 7 * this.frameOf[node];
    return { object: strings[frames[at + 1]], pkg: strings[frames[at + 2]], file: strings[frames[at + 3]], line: frames[at + 4] };
  }

  /**
   * Returns the nodes that have a wanted function, and none above them.
   * @param {(fn: number) => boolean} wanted
   */
  outermost(wanted) {
    const nodes = [];
    for (let node = 1; node < this.parent.length; ) {
      const found = wanted(this.functionOf[node]);
      if (found) nodes.push(node);
      node = found ? this.end[node] : node + 1;
    }
    return nodes;
  }

  /**
   * Marks the functions whose names contain the text or, if none does, match it as a regular expression.
   * @param {string} text
   */
  search(text) {
    const lower = text.toLowerCase();
    const literal = this.functions.map((fn) => fn.name.toLowerCase().includes(lower));
    // Markers are spelt in brackets, so [GC] never means "G or C".
    if (literal.includes(true) || /^\[[^\]]*\]?$/.test(text)) return literal;
    try {
      const expression = new RegExp(text, 'i');
      return this.functions.map((fn) => expression.test(fn.name));
    } catch {
      return literal;
    }
  }
}
