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
    return this.fn < 0 ? 'all' : this.tree.profile.functions[this.fn].name;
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

  /** Returns the source lines of the box, heaviest first. */
  places() {
    const { profile } = this.tree;
    /** @type {Map<number, FlamePlace & {weight: number}>} */
    const places = new Map();
    for (let i = 0; this.fn >= 0 && i < this.members.length; i += 3) {
      const node = this.members[i];
      const place = places.get(profile.frameOf[node]) ?? { ...profile.place(node), weight: 0 };
      place.weight += this.members[i + 1] + this.members[i + 2];
      places.set(profile.frameOf[node], place);
    }
    return [...places.values()].sort((a, b) => b.weight - a.weight);
  }
}

/** A view of a profile: from callers to callees or the other way, of everything or of one function. */
class FlameTree {
  /** @param {FlameProfile} profile @param {boolean} callersFirst @param {number} focus A function, or negative. */
  constructor(profile, callersFirst, focus) {
    this.profile = profile;
    this.callersFirst = callersFirst;
    this.root = new FlameBox(this, null, focus);
    for (const node of focus < 0 ? [0] : profile.outermost((fn) => fn === focus)) {
      this.root.add(node, profile.values.total[node], profile.base.total[node] * profile.baseScale);
    }
  }

  /** @param {FlameBox} box */
  expand(box) {
    const { functionOf } = this.profile;
    /** @type {Map<number, FlameBox>} */
    const children = new Map();
    /** @type {(node: number, value: number, base: number) => void} */
    const add = (node, value, base) => {
      if (value + base === 0) return;
      let child = children.get(functionOf[node]);
      if (!child) children.set(functionOf[node], (child = new FlameBox(this, box, functionOf[node])));
      child.add(node, value, base);
    };
    if (!this.callersFirst) this.callees(box.members, add);
    else if (box.fn < 0) this.leaves(add);
    else this.callers(box.members, add);
    return [...children.values()].sort((a, b) => b.weight - a.weight || a.fn - b.fn);
  }

  /** @param {number[]} members @param {FlameBox['add']} add */
  callees(members, add) {
    const { end, values, base, baseScale } = this.profile;
    for (let i = 0; i < members.length; i += 3) {
      for (let node = members[i] + 1; node < end[members[i]]; node = end[node]) {
        add(node, values.total[node], base.total[node] * baseScale);
      }
    }
  }

  /** @param {FlameBox['add']} add */
  leaves(add) {
    const { rowNodes, values, base, baseScale } = this.profile;
    for (const node of rowNodes) add(node, values.self[node], base.self[node] * baseScale);
  }

  /** Neighbours with one caller are joined, so the work shrinks on the way up. @param {number[]} members @param {FlameBox['add']} add */
  callers(members, add) {
    const { parent } = this.profile;
    for (let i = 0; i < members.length; ) {
      const caller = parent[members[i]];
      let value = 0;
      let base = 0;
      for (; i < members.length && parent[members[i]] === caller; i += 3) {
        value += members[i + 1];
        base += members[i + 2];
      }
      if (caller > 0) add(caller, value, base);
    }
  }

  /** Follows names down from the root, as far as they lead. @param {string[]} names */
  find(names) {
    let box = this.root;
    for (const name of names) {
      const child = box.children.find((candidate) => candidate.name === name);
      if (!child) break;
      box = child;
    }
    return box;
  }
}
