/**
 * @typedef {object} FlameState What the user chose. It is all strings, so that it fits in a link.
 * @property {string} [event]
 * @property {string} [view] "callers" for the callers-first view.
 * @property {string} [focus] The one function to show.
 * @property {string} [zoom] The names down to the zoomed box, one on a line.
 * @property {string} [search]
 * @property {string} [scale] "share" to scale the base of a difference to the same total.
 *
 * @typedef {{state?: FlameState, onChange?: (state: FlameState) => void}} FlameOptions
 */

/** Joins the controls, the graph and the table to one state. */
class FlameApp {
  /** @type {[keys: string, what: string][]} */
  static help = [
    ['Click, Enter', 'Zoom to a box'],
    ['Backspace', 'Zoom out one step'],
    ['← ↑ → ↓', 'Move between boxes'],
    ['Home, End', 'Go to the root, or down the heaviest path'],
    ['f', 'Show one function, wherever it is called'],
    ['/', 'Search by text or regular expression'],
    ['Esc', 'Clear the search, then the zoom, then the function'],
    ['c', 'Callers first, or top down'],
    ['e', 'Next event'],
    ['t', 'Show or hide the table'],
    ['d', 'Dark or light'],
    ['?', 'This list'],
  ];

  /** @param {HTMLElement} host @param {FlameData} data @param {FlameOptions} options */
  constructor(host, data, { state = {}, onChange }) {
    const { element } = FlameText;
    this.profile = new FlameProfile(data);
    this.tree = new FlameTree(this.profile, false, -1);
    this.onChange = onChange;
    /** @type {FlameState} */
    this.state = {};
    this.status = element('div', 'sw-status');
    this.status.setAttribute('role', 'status');
    this.legend = element('div', 'sw-legend');
    this.empty = element('p', 'sw-empty', 'No samples.');
    this.graph = new FlameCanvas(this.tree.root, (box) => this.zoom(box), (box) => this.describe(box));
    this.graph.element.append(this.empty);
    this.top = new FlameTop(this.profile, (name) => this.change({ focus: name === this.state.focus ? '' : name, zoom: '' }));
    this.controls = this.makeControls();
    this.helpPanel = element('dl', 'sw-help', ...FlameApp.help.flatMap(([keys, what]) => [element('dt', '', keys), element('dd', '', what)]));
    this.helpPanel.hidden = true;
    this.element = element('div', 'sw-flamegraph', this.makeHeader(),
      element('div', 'sw-toolbar', ...Object.values(this.controls)),
      element('div', 'sw-body', this.graph.element, this.top.element, this.helpPanel),
      element('footer', '', this.status, this.legend));
    host.replaceChildren(this.element);
    this.showTable(host.clientWidth >= 900);
    this.listeners = new AbortController();
    const { signal } = this.listeners;
    document.addEventListener('keydown', (event) => this.onKey(event), { signal });
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.paint(), { signal });
    this.themes = new MutationObserver(() => this.paint());
    this.themes.observe(document.documentElement, { attributeFilter: ['data-theme'] });
    const { event, view, focus, zoom, search, scale } = state;
    this.apply({ event, view, focus, zoom, search, scale });
  }

  destroy() {
    this.listeners.abort();
    this.themes.disconnect();
    this.graph.destroy();
    this.element.remove();
  }

  makeHeader() {
    const { element } = FlameText;
    const { title, start, duration, notes, events } = this.profile.data;
    const event = events.length === 1 && events[0].name !== 'samples' && events[0].name;
    const when = [event, start && new Date(start).toLocaleString(), duration && FlameText.amount(duration, 'nanoseconds')];
    const header = element('header', '', element('h1', '', title), element('span', 'sw-dim', when.filter(Boolean).join(' · ')));
    if (notes.length > 0) header.append(element('ul', 'sw-notes', ...notes.map((note) => element('li', '', note))));
    return header;
  }

  makeControls() {
    const { element, button } = FlameText;
    const { events, difference } = this.profile.data;
    const controls = {
      event: element('select', '', ...events.map(({ name }) => new Option(name, name))),
      topDown: button('Top down', 'Start from each process (c)', () => this.change({ view: '', zoom: '' })),
      callers: button('Callers first', 'Start from where the time went, with its callers below (c)', () => this.change({ view: 'callers', zoom: '' })),
      scale: button('By share', 'Scale the base to the same total', () => this.change({ scale: this.state.scale ? '' : 'share' })),
      search: element('input', 'sw-search'),
      matched: element('output', 'sw-matched'),
      focus: button('', 'Show every function again (Esc)', () => this.change({ focus: '', zoom: '' })),
      reset: button('Reset zoom', 'Zoom all the way out (Esc)', () => this.change({ zoom: '' })),
      table: button('Table', 'Show or hide the top functions (t)', () => this.showTable(Boolean(this.top.element.hidden))),
      theme: button('Theme', 'Dark or light (d)', () => (document.documentElement.dataset.theme = FlameText.isDark() ? 'light' : 'dark')),
      help: button('?', 'Keys (?)', () => (this.helpPanel.hidden = !this.helpPanel.hidden)),
    };
    controls.event.hidden = events.length < 2;
    controls.event.setAttribute('aria-label', 'Event');
    controls.event.addEventListener('change', () => this.change({ event: controls.event.value }));
    controls.scale.hidden = !difference;
    controls.focus.className = 'sw-focus';
    Object.assign(controls.search, { type: 'search', placeholder: 'Search functions  /', spellcheck: false, ariaLabel: 'Search functions' });
    controls.search.addEventListener('input', () => this.change({ search: controls.search.value }));
    return controls;
  }

  /** @param {boolean} shown */
  showTable(shown) {
    this.top.element.hidden = !shown;
    this.controls.table.ariaPressed = String(shown);
  }

  /** @param {FlameBox} box */
  zoom(box) {
    this.change({ zoom: box.path().slice(1).map(({ name }) => name).join('\n') });
  }

  /** @param {FlameState} changes */
  change(changes) {
    this.apply({ ...this.state, ...changes });
    this.onChange?.(Object.fromEntries(Object.entries(this.state).filter(([, value]) => value)));
  }

  /** Redoes only what depends on the parts of the state that changed. @param {FlameState} state */
  apply(state) {
    const { profile, graph } = this;
    const old = this.state;
    /** @type {(...keys: (keyof FlameState)[]) => boolean} */
    const changed = (...keys) => keys.some((key) => !(key in old) || old[key] !== state[key]);
    this.state = state;
    if (changed('event', 'scale')) {
      const index = profile.data.events.findIndex(({ name }) => name === state.event);
      profile.selectEvent(index < 0 ? profile.data.event : index, state.scale === 'share');
    }
    if (changed('event', 'scale', 'view', 'focus')) {
      const named = [...profile.functions.keys()].filter((fn) => profile.functions[fn].name === state.focus);
      const focus = named.find((fn) => profile.functions[fn].kind.name !== 'process') ?? named[0] ?? -1;
      this.tree = new FlameTree(profile, state.view === 'callers', focus);
    }
    if (changed('event', 'scale', 'view', 'focus', 'zoom')) graph.zoom(this.tree.find(state.zoom ? state.zoom.split('\n') : []));
    if (changed('event', 'scale', 'search')) this.search(state.search ?? '');
    if (changed('event', 'scale', 'search', 'focus')) this.paint();
    this.showState();
  }

  /** @param {string} text */
  search(text) {
    const { profile } = this;
    const matches = (this.graph.matches = text ? profile.search(text) : null);
    const nodes = matches ? profile.outermost((fn) => matches[fn]) : [];
    const [value, base] = [profile.values, profile.base].map(({ total }) => nodes.reduce((sum, node) => sum + total[node], 0));
    const before = profile.data.difference ? `, was ${FlameText.percent(base, profile.base.total[0])}` : '';
    const share = `Matched ${FlameText.percent(value, profile.values.total[0])}${before} · ${FlameText.quantity(value, profile.event)}`;
    this.controls.matched.value = !matches ? '' : value + base > 0 ? share : 'No match';
  }

  showState() {
    const { controls, state, tree, graph } = this;
    controls.event.value = this.profile.event.name;
    controls.topDown.ariaPressed = String(!tree.callersFirst);
    controls.callers.ariaPressed = String(tree.callersFirst);
    controls.scale.ariaPressed = String(state.scale === 'share');
    if (controls.search.value !== (state.search ?? '')) controls.search.value = state.search ?? '';
    controls.focus.hidden = tree.root.fn < 0;
    controls.focus.textContent = `✕ ${tree.root.name}`;
    controls.reset.hidden = graph.zoomed === tree.root;
    this.empty.hidden = tree.root.weight > 0;
    this.describe(graph.zoomed);
  }

  /** @param {FlameBox} box */
  describe(box) {
    this.status.replaceChildren(FlameText.element('span', 'sw-name', box.name), FlameText.element('span', '', FlameText.summary(box)));
  }

  /** Redoes everything that has a colour. */
  paint() {
    const { element } = FlameText;
    const { data, functions } = this.profile;
    const dark = FlameText.isDark();
    const entries = data.difference
      ? [['grew', FlameText.changeColour(0.7, dark)], ['shrank', FlameText.changeColour(-0.7, dark)]]
      : data.kinds.filter((kind) => functions.some((fn) => fn.kind === kind)).map((kind) => [kind.name, FlameText.kindColour(kind, 0, dark)]);
    this.legend.replaceChildren(...entries.map(([name, colour]) => {
      const swatch = element('span', 'sw-swatch');
      swatch.style.background = colour;
      return element('span', '', swatch, name);
    }));
    this.top.show(this.graph.matches, this.tree.root.fn);
    this.graph.redraw();
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { target, key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || !(target instanceof Element)) return;
    if (target === this.controls.search && (key === 'Escape' || key === 'Enter')) {
      if (key === 'Escape') this.change({ search: '' });
      this.graph.scroller.focus();
      event.preventDefault();
      return;
    }
    if (target.closest('input, select, textarea') || (key === 'Enter' && target.closest('button, a'))) return;
    // Keys that move belong to whatever else on the page has the focus.
    const moves = target === document.body || this.element.contains(target);
    const action = this.commands()[key] ?? (moves ? this.moves()[key] : undefined);
    if (!action) return;
    event.preventDefault();
    action();
  }

  /** @returns {Record<string, (() => void) | undefined>} */
  commands() {
    const { controls, graph, state, profile } = this;
    const { events } = profile.data;
    const box = graph.marked ?? graph.selected;
    return {
      '/': () => {
        controls.search.focus();
        controls.search.select();
      },
      '?': () => controls.help.click(),
      c: () => (this.tree.callersFirst ? controls.topDown : controls.callers).click(),
      d: () => controls.theme.click(),
      e: () => this.change({ event: events[(events.indexOf(profile.event) + 1) % events.length]?.name }),
      f: () => box.fn >= 0 && this.change({ focus: box.name, zoom: '' }),
      t: () => controls.table.click(),
      Escape: () => {
        if (!this.helpPanel.hidden) this.helpPanel.hidden = true;
        else this.change(state.search ? { search: '' } : state.zoom ? { zoom: '' } : { focus: '' });
      },
    };
  }

  /** @returns {Record<string, (() => void) | undefined>} */
  moves() {
    const { graph } = this;
    /** @type {(find: () => FlameBox) => () => void} */
    const select = (find) => () => {
      graph.scroller.focus({ preventScroll: true });
      graph.select(find());
    };
    const deepest = () => {
      let box = graph.selected;
      for (let next = graph.below(box); next !== box; next = graph.below(box)) box = next;
      return box;
    };
    return {
      ArrowUp: select(() => graph.selected.parent ?? graph.selected),
      ArrowDown: select(() => graph.below(graph.selected)),
      ArrowLeft: select(() => graph.neighbour(-1)),
      ArrowRight: select(() => graph.neighbour(1)),
      Home: select(() => this.tree.root),
      End: select(deepest),
      Enter: () => this.zoom(graph.selected),
      Backspace: () => this.zoom(graph.zoomed.parent ?? graph.zoomed),
    };
  }
}

const Flamegraph = {
  /**
   * Fills an element, which must have a height, with a flame graph. The caller fetches the data and keeps the state.
   * @param {HTMLElement} element @param {FlameData} data @param {FlameOptions} [options]
   * @returns {{destroy(): void}}
   */
  mount(element, data, options = {}) {
    return new FlameApp(element, data, options);
  },
};
