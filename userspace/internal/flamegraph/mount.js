/**
 * @typedef {object} FlameOptions
 * @property {FlameState} [state]
 * @property {(state: FlameState, step: boolean) => void} [onChange] Told of the user's changes. A step is one that Back
 *   should undo by itself; the others amend the step before.
 * @property {boolean} [untitled] Leaves the title and the time to the page around it.
 */

/** Joins the controls, the graph and the tables to one view. */
class FlameApp {
  /** @param {HTMLElement} host @param {FlameData} data @param {FlameOptions} options */
  constructor(host, data, { state = {}, onChange, untitled = false }) {
    const { element } = FlameDom;
    this.onChange = onChange;
    this.untitled = untitled;
    this.view = new FlameView(new FlameProfile(data), state);
    /** What the last change was a part of, if several make one step. */
    this.gesture = '';
    /** Which of the matches was last gone to. */
    this.visited = -1;
    this.listeners = new AbortController();
    const { signal } = this.listeners;
    this.header = element('header', '');
    this.status = Object.assign(element('div', 'sw-status'), { role: 'status' });
    this.legend = element('div', 'sw-legend');
    this.empty = element('p', 'sw-empty');
    /** @type {FlameToolbar} */
    this.toolbar = new FlameToolbar(this);
    /** @type {FlameKeys} */
    this.keys = new FlameKeys(this, signal);
    /** @type {FlameCanvas} */
    this.graph = new FlameCanvas(this.view.tree.root, (box) => this.choose(box), (box) => this.describe(box));
    this.graph.element.append(this.empty);
    this.lines = new FlameLines();
    /** @type {FlameTop} */
    this.top = new FlameTop((changes) => this.change(changes));
    this.top.element.hidden = host.clientWidth < 900;
    const { timeline } = this.view.profile;
    /** @type {FlameWaits | undefined} */
    this.waits = timeline && new FlameWaits(this, timeline);
    this.element = element('div', 'sw-flamegraph', this.header, this.waits?.element ?? '', this.toolbar.element,
      element('div', 'sw-body', element('div', 'sw-main', this.graph.element, this.lines.element), this.top.element, this.keys.element),
      element('footer', '', this.status, this.legend));
    host.replaceChildren(this.element);
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.paint(), { signal });
    this.themes = new MutationObserver(() => this.paint());
    this.themes.observe(document.documentElement, { attributeFilter: ['data-theme'] });
    this.render(null);
  }

  destroy() {
    this.listeners.abort();
    this.themes.disconnect();
    this.graph.destroy();
    this.waits?.strips.destroy();
    this.element.remove();
  }

  /** Shows a state, and other data if there is any. @param {FlameState} state @param {FlameData} [data] */
  show(state, data) {
    const before = this.view;
    this.gesture = '';
    this.view = new FlameView(data ? new FlameProfile(data) : before.profile, state, before);
    this.render(before);
  }

  /** The filters, as regular expressions for whoever must keep the same stacks. */
  filters() {
    const { only, ignore, state } = this.view;
    return { only: only.expression, ignore: ignore.expression, hideKernel: state.kernel === 'hide' };
  }

  /** @param {FlameState} changes @param {string} gesture Changes in a row with the same one are one step. */
  change(changes, gesture = '') {
    const { state } = this.view;
    if (FlameView.keys.every((key) => !(key in changes) || (changes[key] || undefined) === state[key])) return;
    const step = !gesture || gesture !== this.gesture;
    this.show({ ...state, ...changes });
    this.gesture = gesture;
    this.onChange?.(this.view.state, step);
  }

  /** @param {'search' | 'only' | 'ignore' | 'context'} key @param {string} text */
  type(key, text) {
    this.change({ [key]: text }, key);
  }

  /** Zooms to a box. A leaf's box lacks the time of its callees, so its callers need the whole function. @param {FlameBox} box */
  choose(box) {
    const partial = box.tree.fromLeaves && box.depth === 1 && this.view.measure.values.functionTotal[box.fn] > box.value;
    this.change(partial ? { focus: box.name, zoom: '' } : { zoom: box.names() });
  }

  /** Turns the graph over. From a zoom, the question is who calls that function. @param {boolean} callersFirst */
  turn(callersFirst) {
    const { zoomed, tree, state } = this.view;
    if (callersFirst === tree.callersFirst) return;
    const isFunction = zoomed.depth > 0 && tree.profile.functions[zoomed.fn].kind.name !== 'process';
    this.change({ view: callersFirst ? 'callers' : '', zoom: '', focus: callersFirst && isFunction && !state.search ? zoomed.name : state.focus });
  }

  /** @param {number} step 1 for the next, or -1. */
  visitMatch(step) {
    const boxes = this.view.matches?.boxes ?? [];
    if (boxes.length === 0) return;
    this.visited = (Math.max(this.visited, -Number(step > 0)) + step + boxes.length) % boxes.length;
    this.change({ zoom: this.graph.layout.frameFor(boxes[this.visited]).names() }, 'matches');
    this.toolbar.position.value = `${this.visited + 1} of ${boxes.length}${boxes.length === FlameMatches.maxListed ? '+' : ''}`;
    this.graph.select(boxes[this.visited]);
  }

  toggleTable() {
    FlameDom.keepFocus(this.element, this.toolbar.table, () => (this.top.element.hidden = !this.top.element.hidden));
    this.showTable();
  }

  /** @param {FlameView | null} before */
  render(before) {
    const { view, graph } = this;
    FlameDom.keepFocus(this.element, graph.scroller, () => {
      if (view.profile !== before?.profile) this.showHeader();
      if (view.matches !== before?.matches) [this.visited, this.toolbar.position.value] = [-1, ''];
      this.toolbar.show(view);
      this.waits?.show(view, before);
      if (view.tree !== before?.tree) this.lines.show(view.tree.root);
      if (view.zoomed !== before?.zoomed || view.matches !== before.matches) graph.show(view.zoomed, view.matches);
      this.empty.textContent = view.tree.root.weight > 0 ? '' : view.measure.whole > 0 ? 'No samples are left by these choices.' : 'No samples.';
      this.describe(graph.marked ?? view.zoomed);
      this.paint();
    });
  }

  showHeader() {
    const { element } = FlameDom;
    const { title, start, duration, notes, events } = this.view.profile.data;
    const event = events.length === 1 && events[0].name !== 'samples' && events[0].name;
    const began = start && new Date(start).toLocaleString([], { dateStyle: 'medium', timeStyle: 'long', hourCycle: 'h23' });
    const when = [event, began, duration && FlameText.amount(duration, 'nanoseconds')].filter(Boolean).join(' · ');
    this.header.replaceChildren(...(this.untitled ? [] : [element('h1', '', title), element('span', 'sw-dim', when)]));
    if (notes.length > 0) this.header.append(element('ul', 'sw-notes', ...notes.map((note) => element('li', '', note))));
  }

  showTable() {
    const { measure, zoomed, sides, search, state } = this.view;
    this.toolbar.table.ariaPressed = String(!this.top.element.hidden);
    if (this.top.element.hidden) return;
    FlameDom.keepFocus(this.top.element, this.graph.scroller, () => this.top.show({ measure, zoomed, sides, matches: search.marks }, state));
  }

  /** @param {FlameBox} box */
  describe(box) {
    const { element } = FlameDom;
    this.status.replaceChildren(element('span', 'sw-name', box.name), element('span', '', FlameText.summary(box, this.view.zoomed)));
  }

  /** Redoes everything that has a colour. */
  paint() {
    this.legend.replaceChildren(...FlameTheme.legend(this.view.profile));
    this.showTable();
    this.graph.redraw();
    this.waits?.paint();
  }
}

FlameTheme.restore();

const Flamegraph = {
  /**
   * Fills an element, which must have a height, with a flame graph. The caller fetches the data and keeps the state.
   * @param {HTMLElement} element @param {FlameData} data @param {FlameOptions} [options]
   * @returns {Pick<FlameApp, 'show' | 'filters' | 'destroy'> & {readonly view: {measure: FlameMeasure}}}
   */
  mount(element, data, options = {}) {
    return new FlameApp(element, data, options);
  },
  /** The names in a FlameState. */
  keys: FlameView.keys,
  dom: FlameDom,
  text: FlameText,
};
