/**
 * @typedef {object} FlameStep One state of an automaton. With no test, assertion or successor, it is the match.
 * @property {RegExp} [test] Takes one character.
 * @property {string} [assertion] One of ^ $ \b \B.
 * @property {FlameStep[]} next
 * @property {number} id
 *
 * @typedef {(next: FlameStep) => FlameStep} FlamePiece Builds the states of a part of an expression, given what follows.
 *   It always builds at least one, so that maxSteps bounds every repeat of it.
 * @typedef {{steps: FlameStep[], before: string, next: (FlameRun | boolean | undefined)[]}} FlameRun
 *   The states that some text leads to, the sort of its last character, and where each further character leads.
 */

/** Parses the regular expressions that JavaScript and Go have in common. Mistakes are thrown as SyntaxError. */
class FlameRegexParser {
  static maxSteps = 2000;
  static token = /\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\\x[\da-f]{2}|\\.|\(\?(?:P?<\w+>|[:=!<])?|(?:[*+?]|\{\d+(?:,\d*)?\})\??|./gis;

  /** @param {string} source */
  constructor(source) {
    /** @type {string[]} */
    this.tokens = (source.replace(/^\(\?i\)/, '').match(FlameRegexParser.token) ?? []).reverse();
    this.steps = 0;
  }

  parse() {
    const piece = this.alternatives();
    if (this.tokens.length > 0) throw new SyntaxError('a ) has no (');
    return piece(this.step({ next: [] }));
  }

  /** @param {Omit<FlameStep, 'id'>} step @returns {FlameStep} */
  step(step) {
    if (this.steps >= FlameRegexParser.maxSteps) throw new SyntaxError('it repeats too much');
    return { ...step, id: this.steps++ };
  }

  /** @returns {FlamePiece} */
  alternatives() {
    /** @type {FlamePiece[][]} */
    const branches = [[]];
    while (this.tokens.length > 0 && this.tokens.at(-1) !== ')') {
      const token = this.tokens.pop() ?? '';
      const branch = branches[branches.length - 1];
      if (token === '|') branches.push([]);
      else branch.push(/^([*+?]|\{\d)/.test(token) ? this.repeat(branch.pop(), token) : this.atom(token));
    }
    return (next) => this.step({ next: branches.map((branch) => branch.reduceRight((after, piece) => piece(after), next)) });
  }

  /** @param {FlamePiece | undefined} piece @param {string} token @returns {FlamePiece} */
  repeat(piece, token) {
    if (!piece) throw new SyntaxError(`${token} has nothing to repeat`);
    const [least, most = least] = ({ '*': '0,', '+': '1,', '?': '0,1' }[token[0]] ?? token.replace(/[{}?]/g, '')).split(',');
    if (most && Number(most) < Number(least)) throw new SyntaxError(`${token} counts backwards`);
    if (most && Number(most) === 0) return (next) => this.step({ next: [next] });
    return (next) => {
      let first = next;
      if (!most) {
        first = this.step({ next: [next] });
        first.next.push(piece(first));
      }
      for (let count = Number(least); count < Number(most); count++) first = this.step({ next: [piece(first), next] });
      for (let count = 0; count < Number(least); count++) first = piece(first);
      return first;
    };
  }

  /** @param {string} token @returns {FlamePiece} */
  atom(token) {
    if (/^(\(\?[=!<]?|\\[^\W_dDwWsSbBfnrtv])$|^\[.*\[:\w+:\]/.test(token)) throw new SyntaxError(`${token} is not supported`);
    if (token === '[') throw new SyntaxError('a [ has no ]');
    if (token === '\\') throw new SyntaxError('it ends in a \\');
    if (['^', '$', '\\b', '\\B'].includes(token)) return (next) => this.step({ assertion: token, next: [next] });
    if (token[0] === '(') {
      const group = this.alternatives();
      if (!this.tokens.pop()) throw new SyntaxError('a ( has no )');
      return group;
    }
    try {
      const test = new RegExp(token.replace(/^(\[\^?)\]/, '$1\\]'), 'i');
      return (next) => this.step({ test, next: [next] });
    } catch {
      throw new SyntaxError(`${token} is not a set of characters`);
    }
  }
}

/**
 * Matches without regard to case, in time that is linear in the text. The browser's own matcher backtracks, and cannot
 * be stopped: (\w+_?)+alloc$ would take years on a long name.
 */
class FlameRegex {
  /** Bounds the states visited over all texts, and so the time and the memory. */
  static maxWork = 3_000_000;

  /** @param {string} source */
  constructor(source) {
    this.first = new FlameRegexParser(source).parse();
    /** @type {Map<string, FlameRun>} */
    this.runs = new Map();
    this.work = 0;
    this.start = this.run([], 'edge');
  }

  /** @param {string} text */
  test(text) {
    let run = this.start;
    for (let at = 0; ; at++) {
      const code = at < text.length ? text.charCodeAt(at) + 1 : 0;
      const next = (run.next[code] ??= this.advance(run, text.charAt(at)));
      if (typeof next === 'boolean') return next;
      run = next;
    }
  }

  /** @param {FlameStep[]} steps @param {string} before */
  run(steps, before) {
    const key = before + steps.map(({ id }) => id).sort().join();
    const run = this.runs.get(key) ?? { steps, before, next: [] };
    this.runs.set(key, run);
    return run;
  }

  /** Returns the run after one more character, or whether the text matches. @param {FlameRun} run @param {string} character Empty at the end. */
  advance({ steps, before }, character) {
    const after = !character ? 'edge' : /\w/.test(character) ? 'word' : 'other';
    const boundary = (before === 'word') !== (after === 'word');
    /** @type {Record<string, boolean>} */
    const holds = { '^': before === 'edge', $: after === 'edge', '\\b': boundary, '\\B': !boundary };
    const reached = new Set([this.first, ...steps]);
    /** @type {Set<FlameStep>} */
    const taken = new Set();
    for (const { test, assertion, next } of reached) {
      if (next.length === 0) return true;
      if (test?.test(character)) taken.add(next[0]);
      else if (!test && (!assertion || holds[assertion])) for (const step of next) reached.add(step);
    }
    if ((this.work += reached.size + 20) > FlameRegex.maxWork) throw new SyntaxError('it is too intricate');
    return character ? this.run([...taken], after) : false;
  }
}
