/**
 * One box of the graph: a function, reached by one path. Its children are worked out when they are first drawn, so
 * turning a large profile upside down costs only what is on screen.
 */
class FlameBox {
  /** @param {FlameTree} tree @param {FlameBox | null} parent @param {number} fn Negative for the root. */
  constructor(tree, parent, fn) {
    this.tree = tree;
    this.parent = parent;
    this.fn = fn;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.value = 0;
    this.base = 0;
    /** @type {number[]} Three numbers each: a node of the profile, and the value and base that pass through it. */
    this.members = [];
    /** @type {FlameBox[] | undefined} */
    this.expanded = undefined;
  }

  get name() {
    return this.fn < 0 ? this.tree.name : this.tree.profile.functions[this.fn].name;
  }

  /** A difference counts both sides, so that what is gone still shows. */
  get weight() {
    return this.value + this.base;
  }

  /** Heaviest first. */
  get children() {
    return (this.expanded ??= this.tree.expand(this));
  }

  /** @param {number} node @param {number} value @param {number} base */
  add(node, value, base) {
    this.members.push(node, value, base);
    this.value += value;
    this.base += base;
  }

  /** Returns the boxes from the root down to this one. */
  path() {
    const path = [];
    for (let box = /** @type {FlameBox | null} */ (this); box; box = box.parent) path.push(box);
    return path.reverse();
  }

  /** Returns what FlameTree.find takes. */
  names() {
    return this.path().slice(1).map(({ name }) => name).join('\n');
  }

  /** Returns the source lines of the box, heaviest first. @returns {FlameLine[]} */
  lines() {
    const { profile, measure, callersFirst } = this.tree;
    if (this.fn < 0) return [];
    // The outermost call of a recursive function is always at the line that recurs.
    if (callersFirst && !this.parent) return new FlameTree(measure, false, this.fn, null).root.lines();
    /** @type {Map<string, FlameLine>} */
    const lines = new Map();
    /** @type {Map<number, FlameLine>} */
    const byFrame = new Map();
    for (let i = 0; i < this.members.length; i += 3) {
      const node = this.members[i];
      let line = byFrame.get(profile.frameOf[node]);
      if (!line) {
        const place = profile.place(node);
        const key = `${place.file}:${place.line}`;
        line = lines.get(key) ?? { ...place, self: 0, value: 0, base: 0 };
        lines.set(key, line);
        byFrame.set(profile.frameOf[node], line);
      }
      line.self += measure.values.self[node];
      line.value += this.members[i + 1];
      line.base += this.members[i + 2];
    }
    return [...lines.values()].sort((a, b) => b.value - a.value || b.base - a.base);
  }
}

/** @typedef {FlamePlace & {self: number, value: number, base: number}} FlameLine */

/** A view of a profile: from callers to callees or the other way, of everything or of one function. */
class FlameTree {
  /**
   * @param {FlameMeasure} measure @param {boolean} callersFirst @param {number} focus A function, or negative.
   * @param {Uint8Array | null} sought With callers first and no focus, the functions to start from in place of the leaves.
   */
  constructor(measure, callersFirst, focus, sought) {
    const { profile, values, base } = measure;
    this.measure = measure;
    this.profile = profile;
    this.callersFirst = callersFirst;
    this.root = new FlameBox(this, null, focus);
    /** The function whose calls of itself are folded into the root, or negative. */
    this.folded = callersFirst ? -1 : focus;
    /** Whether the first row has only the time that its functions took themselves. */
    this.fromLeaves = callersFirst && focus < 0 && !sought;
    this.name = callersFirst && sought ? 'matches' : measure.filtered ? 'kept stacks' : 'all';
    this.values = this.fromLeaves ? values.self : this.fold(values);
    this.base = this.fromLeaves ? base.self : this.fold(base);
    for (const node of this.starts(focus, sought)) {
      if (this.values[node] + this.base[node] > 0) this.root.add(node, this.values[node], this.base[node]);
    }
  }

  /** Returns each node's total, less what lies in a deeper call of the folded function. @param {FlameWeights} weights */
  fold({ self, total }) {
    if (this.folded < 0 || total[0] === 0) return total;
    const { parent, functionOf } = this.profile;
    const folded = self.slice();
    for (let node = parent.length - 1; node > 0; node--) if (functionOf[node] !== this.folded) folded[parent[node]] += folded[node];
    return folded;
  }

  /** Returns the nodes of the root. @param {number} focus @param {Uint8Array | null} sought */
  starts(focus, sought) {
    const { profile } = this;
    if (this.callersFirst && !this.fromLeaves) return profile.outermost((fn) => (focus < 0 ? sought?.[fn] === 1 : fn === focus));
    if (!this.callersFirst && focus < 0) return [0];
    const nodes = [];
    for (let node = 1; node < profile.parent.length; node++) {
      if (focus < 0 ? this.values[node] + this.base[node] > 0 : profile.functionOf[node] === focus) nodes.push(node);
    }
    return nodes;
  }

  /** @param {FlameBox} box */
  expand(box) {
    const { functionOf } = this.profile;
    const { members } = box;
    /** @type {Map<number, FlameBox>} */
    const children = new Map();
    /** @type {FlameBox['add']} */
    const add = (node, value, base) => {
      if (value + base === 0) return;
      let child = children.get(functionOf[node]);
      if (!child) children.set(functionOf[node], (child = new FlameBox(this, box, functionOf[node])));
      child.add(node, value, base);
    };
    if (!this.callersFirst) this.callees(members, add);
    else if (box.fn >= 0) this.callers(members, add);
    else for (let i = 0; i < members.length; i += 3) add(members[i], members[i + 1], members[i + 2]);
    return [...children.values()].sort((a, b) => b.weight - a.weight || a.fn - b.fn);
  }

  /** @param {number[]} members @param {FlameBox['add']} add */
  callees(members, add) {
    const { end, functionOf } = this.profile;
    const { hidden } = this.measure;
    for (let i = 0; i < members.length; i += 3) {
      for (let node = members[i] + 1; node < end[members[i]]; node = hidden[functionOf[node]] ? node + 1 : end[node]) {
        if (functionOf[node] !== this.folded && !hidden[functionOf[node]]) add(node, this.values[node], this.base[node]);
      }
    }
  }

  /** Neighbours with one caller are joined, so the work shrinks on the way up. @param {number[]} members @param {FlameBox['add']} add */
  callers(members, add) {
    const { measure } = this;
    for (let i = 0; i < members.length; ) {
      const caller = measure.caller(members[i]);
      let value = 0;
      let base = 0;
      for (; i < members.length && measure.caller(members[i]) === caller; i += 3) {
        value += members[i + 1];
        base += members[i + 2];
      }
      if (caller > 0) add(caller, value, base);
    }
  }

  /** Marks the nodes at which the stacks of a box end. @param {FlameBox} box */
  stacksOf(box) {
    const { parent, end, functionOf } = this.profile;
    const marks = new Uint8Array(parent.length);
    const chain = this.callersFirst ? box.path().filter(({ fn }) => fn >= 0) : [box];
    const { members } = chain[0];
    for (let i = 0; i < members.length; i += 3) {
      const start = members[i];
      let depth = 0;
      for (let node = start; node > 0 && depth < chain.length && functionOf[node] === chain[depth].fn; node = this.measure.caller(node)) depth++;
      if (depth < chain.length) continue;
      marks[start] = 1;
      for (let node = start + 1; !this.fromLeaves && node < end[start]; ) {
        if (functionOf[node] === this.folded) node = end[node];
        else marks[node++] = 1;
      }
    }
    return marks;
  }

  /** Follows names down from the root, as far as they lead. @param {string | undefined} names One on a line. */
  find(names) {
    let box = this.root;
    for (const name of names ? names.split('\n') : []) {
      const child = box.children.find((candidate) => candidate.name === name);
      if (!child) break;
      box = child;
    }
    return box;
  }
}
