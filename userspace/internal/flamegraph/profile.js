/**
 * @typedef {object} FlameData What WriteData writes.
 * @property {string} title
 * @property {number} start Milliseconds since 1970, or 0.
 * @property {number} duration Nanoseconds.
 * @property {number} baseDuration
 * @property {boolean} rates Whether the durations are all the time that was sampled, so that rates mean something.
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
 * @property {Record<string, Record<number, string>>} [sources] Source text, by file and line.
 * @property {string[]} [labels] Each label of a context, as "name=value".
 * @property {number[][]} [contexts] The labels of each context. The first has none.
 * @property {number[]} [labelled] Four numbers for each part of a row that has a context: row, context, column, value.
 * @property {FlameTimelineData} [timeline]
 *
 * @typedef {object} FlameEvent
 * @property {string} name
 * @property {string} unit
 * @property {number} period Nanoseconds for each sample of a clock, or 0.
 * @property {boolean} gauge Whether values are a level at one time, which has no rate.
 * @property {number} restated What the base's samples were multiplied by, if it was sampled at another rate; else 1.
 *
 * @typedef {{name: string, hue: number, saturation: number}} FlameKind
 * @typedef {{name: string, own: number, kind: FlameKind, shade: number}} FlameFunction
 * @typedef {{object: string, pkg: string, file: string, line: number}} FlamePlace
 */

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
    this.labels = new FlameLabels(data);
    this.timeline = data.timeline && new FlameTimeline(data.timeline, data);
    this.readRows(this.readFunctions(), width);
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

  /** Returns the function of a name, or else the process, or else -1. @param {string | undefined} name */
  named(name) {
    const found = name ? [...this.functions.keys()].filter((fn) => this.functions[fn].name === name) : [];
    return found.find((fn) => this.functions[fn].kind.name !== 'process') ?? found[0] ?? -1;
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
   * Marks the nodes that are marked or have a marked one above them.
   * @param {Int32Array} ids frameOf or functionOf. @param {Uint8Array} marks By those ids.
   */
  under(ids, marks) {
    const { parent } = this;
    const below = new Uint8Array(parent.length);
    for (let node = 1; node < below.length; node++) below[node] = marks[ids[node]] | below[parent[node]];
    return below;
  }

  /** Searches the names of the functions. @param {string | undefined} text @param {boolean} hideKernel */
  searchFunctions(text, hideKernel) {
    const search = new FlameSearch(text ? this.functions.map(({ name }) => name) : [], text);
    // A hidden frame in the middle of a stack has weight, but no box.
    if (hideKernel) search.marks &&= search.marks.map((mark, fn) => mark & Number(this.functions[fn].kind.name !== 'kernel'));
    return search;
  }

  /** Searches the frames as "report --focus" does: by name with or without its ending, source file or object. @param {string | undefined} text */
  searchFrames(text) {
    const { frames, strings, kinds } = this.data;
    const search = new FlameSearch(text ? [...strings, ...strings.map((name) => name.replace(/(_\[k\]|~)$/, ''))] : [], text);
    const { marks } = search;
    search.marks = marks && new Uint8Array(frames.length / 7).map((_, frame) => {
      const [name, object, , file, , kind] = frames.slice(7 * frame, 7 * frame + 6);
      return Number(kinds[kind].name !== 'process' && [name, strings.length + name, object, file].some((at) => marks[at] && strings[at] !== ''));
    });
    return search;
  }
}
