/** The labels that runtimes gave to samples, such as a goroutine's. */
class FlameLabels {
  /** @param {FlameData} data */
  constructor({ labels = [], contexts = [], labelled = [] }) {
    this.labels = labels;
    this.contexts = contexts;
    this.labelled = labelled;
  }

  /**
   * Finds the contexts that have a label: the one that is spelt so, or else those that a search finds. Several are
   * joined by " & ". The marks are by context.
   * @param {string | undefined} text @returns {{marks: Uint8Array | null, problem: string}}
   */
  search(text = '') {
    const { labels, contexts } = this;
    if (!text.trim() || labels.length === 0) return { marks: null, problem: '' };
    const marks = new Uint8Array(contexts.length).fill(1);
    for (const term of labels.includes(text) ? [text] : text.split(' & ').map((part) => part.trim()).filter(Boolean).slice(0, 16)) {
      const exact = labels.indexOf(term);
      const search = new FlameSearch(exact < 0 ? labels : [], term);
      if (exact < 0 && !search.marks) return { marks: null, problem: search.problem };
      contexts.forEach((list, i) => (marks[i] &= Number(list.some((label) => (exact < 0 ? search.marks?.[label] : label === exact)))));
    }
    return { marks, problem: '' };
  }

  /** Adds a column's values in the marked contexts to their rows. @param {Float64Array} rows @param {number} column @param {Uint8Array} marks */
  weigh(rows, column, marks) {
    const { labelled } = this;
    for (let at = 0; at < labelled.length; at += 4) if (labelled[at + 2] === column && marks[labelled[at + 1]]) rows[labelled[at]] += labelled[at + 3];
    return rows;
  }

  /** @param {number} context */
  spell(context) {
    return (this.contexts[context] ?? []).map((label) => this.labels[label]).join(', ');
  }
}
