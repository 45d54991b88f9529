/** What a person typed, read as text, as a wildcard or as a regular expression: the first of these that finds anything. */
class FlameSearch {
  static maxLength = 1000;
  /** Markers are spelt in brackets, so [GC] never means "G or C". */
  static marker = /^\[(gc|k|elided|rare|unknown|incomplete.*)\]?$/i;

  /** @param {string[]} names @param {string} typed */
  constructor(names, typed = '') {
    const text = typed.trim();
    /** @type {Uint8Array | null} A mark for each name that matches; null if nothing usable was typed. */
    this.marks = null;
    /** How the text was read, if not as plain text. */
    this.reading = '';
    /** The regular expression that finds the same, as Go spells it. */
    this.expression = '';
    this.problem = text.length > FlameSearch.maxLength ? `Too long: more than ${FlameSearch.maxLength} characters` : '';
    if (!text || this.problem) return;
    for (const [reading, source] of FlameSearch.readings(text)) {
      try {
        const regex = reading ? new FlameRegex(source) : new RegExp(source, 'i');
        const marks = new Uint8Array(names.length);
        for (let i = 0; i < marks.length; i++) marks[i] = Number(regex.test(names[i]));
        Object.assign(this, { marks, reading, expression: `(?i)${source}` });
        if (marks.includes(1)) return;
      } catch (error) {
        if (!(error instanceof SyntaxError)) throw error;
        const problem = `No name has this text, and as a ${reading} it is wrong: ${error.message}`;
        Object.assign(this, { marks: null, expression: '', problem });
      }
    }
  }

  /** @param {string} text @returns {[reading: string, source: string][]} */
  static readings(text) {
    const literal = text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
    if (literal === text || FlameSearch.marker.test(text)) return [['', literal]];
    if (!text.includes('*') || /[\\^$+(){}|[\]]|\.\*./.test(text)) return [['', literal], ['regular expression', text]];
    // A wildcard is for the whole name, apart from what we add to it; but a qualifier is easily forgotten.
    const wildcard = literal.replaceAll('\\*', '.*').replaceAll('\\?', '.');
    return [['', literal], ['wildcard', `^${wildcard}(_\\[k\\]|~| \\(.*\\))?$`], ['wildcard', wildcard]];
  }
}

/** Where the functions of a search are in a tree, also among the boxes that are too narrow to draw. */
class FlameMatches {
  static maxListed = 1000;

  /** @param {FlameTree} tree @param {Uint8Array} functions */
  constructor(tree, functions) {
    const { profile, values, base } = tree;
    const { parent, functionOf } = profile;
    this.tree = tree;
    this.functions = functions;
    /** @type {FlameBox[] | undefined} */
    this.listed = undefined;
    /** With callers first, whether a node's stack has a match. Otherwise the weight of the matches in its subtree. */
    this.byNode = tree.callersFirst ? profile.under(functionOf, functions) : new Float64Array(parent.length);
    for (let node = parent.length - 1; node > 0 && !tree.callersFirst; node--) {
      if (functions[functionOf[node]]) this.byNode[node] = values[node] + base[node];
      if (functionOf[node] !== tree.folded) this.byNode[parent[node]] += this.byNode[node];
    }
  }

  /** @param {FlameBox} box */
  has(box) {
    return this.functions[box.fn] === 1;
  }

  /** Returns the weight of the matches at a box and below it. @param {FlameBox} box */
  weightIn({ members }) {
    let weight = 0;
    for (let i = 0; i < members.length; i += 3) {
      weight += this.byNode[members[i]] * (this.tree.callersFirst ? members[i + 1] + members[i + 2] : 1);
    }
    return weight;
  }

  /** The boxes that match and are below no other that does. The heaviest branch comes first. */
  get boxes() {
    if (this.listed) return this.listed;
    this.listed = [];
    const waiting = [this.tree.root];
    for (let box; this.listed.length < FlameMatches.maxListed && (box = waiting.pop()); ) {
      if (this.has(box)) {
        this.listed.push(box);
        continue;
      }
      const branches = box.children.map((child) => ({ child, weight: this.weightIn(child) })).filter(({ weight }) => weight > 0);
      for (const { child } of branches.reverse().sort((a, b) => a.weight - b.weight)) waiting.push(child);
    }
    return this.listed;
  }
}
