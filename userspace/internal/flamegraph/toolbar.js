/** The controls above the graph. They only ask for changes, and show() makes them tell the view. */
class FlameToolbar {
  /** @param {FlameApp} app */
  constructor(app) {
    const { element, button, select } = FlameDom;
    /** @type {(key: 'search' | 'only' | 'ignore' | 'context', label: string, placeholder: string) => HTMLInputElement} */
    const field = (key, label, placeholder) => {
      const input = Object.assign(element('input', `sw-${key}`), { type: 'search', ariaLabel: label, title: label, placeholder, spellcheck: false });
      input.addEventListener('input', () => app.type(key, input.value));
      return input;
    };
    this.event = select('sw-event', 'Event (e)', (event) => app.change({ event }));
    this.topDown = button('sw-top-down', 'Top down', 'Start from each process (c)', () => app.turn(false));
    this.callers = button('sw-callers', 'Callers first', 'Start from where the time went, with its callers below (c)', () => app.turn(true));
    this.kernel = button('sw-kernel', 'Hide kernel', 'Give kernel time to the frame that called the kernel (k)',
      () => app.change({ kernel: app.view.state.kernel ? '' : 'hide' }));
    this.filter = button('sw-filter', 'Filter', 'Focus on some stacks, or ignore some', () => this.toggleFilters(app));
    this.scale = select('sw-scale', 'How the baseline is compared', (scale) => app.change({ scale }));
    this.search = field('search', 'Search functions by text, wildcard or regular expression (/)', 'Search functions  /');
    this.steps = [
      button('sw-previous', '‹', 'Previous match (N)', () => app.visitMatch(-1)),
      button('sw-next', '›', 'Next match (n)', () => app.visitMatch(1)),
    ];
    for (const step of this.steps) step.ariaLabel = step.title;
    this.position = element('output', 'sw-position');
    this.matched = element('output', 'sw-matched');
    this.reset = button('sw-reset', 'Reset zoom', 'Zoom all the way out (Esc)', () => app.change({ zoom: '' }));
    this.table = button('sw-table', 'Table', 'Show or hide the top functions (t)', () => app.toggleTable());
    this.only = field('only', 'Keep only the stacks with a function, file or object that matches', 'only stacks with…');
    this.ignore = field('ignore', 'Leave out the stacks with a function, file or object that matches', 'no stacks with…');
    this.label = field('context', 'Keep only the samples with a label, such as route=/cart. Join several with " & "', 'Label');
    this.label.className = 'sw-label';
    this.labels = Object.assign(element('datalist', ''), { id: 'sw-labels' });
    this.label.setAttribute('list', this.labels.id);
    this.problems = element('output', 'sw-problem');
    this.filters = element('div', 'sw-row sw-filters', element('label', '', 'Focus', this.only), element('label', '', 'Ignore', this.ignore), this.problems);
    this.filters.hidden = true;
    this.focus = button('sw-focus', '', 'Show every function again (Esc)', () => app.change({ focus: '', zoom: '' }));
    this.explanation = element('span', 'sw-explanation');
    this.caption = element('div', 'sw-row', this.focus, this.scale, this.explanation);
    this.element = element('div', 'sw-toolbar',
      element('div', 'sw-row', this.event, this.topDown, this.callers, this.kernel, this.filter, this.label, this.labels,
        element('div', 'sw-finder', this.search, ...this.steps, this.position, this.matched),
        this.reset, this.table, button('sw-theme', 'Theme', 'Dark or light (d)', FlameTheme.toggle), button('sw-keys', '?', 'Keys (?)', () => app.keys.toggleHelp())),
      this.filters, this.caption);
  }

  /** A filter that is out of sight would mislead, so closing them clears them. @param {FlameApp} app */
  toggleFilters(app) {
    this.filters.hidden = !this.filters.hidden;
    this.filter.ariaPressed = String(!this.filters.hidden);
    if (this.filters.hidden) app.change({ only: '', ignore: '' });
    else this.only.focus();
  }

  /** @param {FlameView} view */
  show(view) {
    const { state, tree, measure, profile } = view;
    const { events, difference } = profile.data;
    FlameDom.offer(this.event, events.map(({ name }) => [name, name]));
    Object.assign(this.event, { value: measure.event.name, hidden: events.length < 2 });
    FlameDom.offer(this.scale, measure.scales.map((scale) => [scale, { none: 'As measured', rate: 'Per second', share: 'By share' }[scale]]));
    Object.assign(this.scale, { value: measure.scale, hidden: !difference });
    this.topDown.ariaPressed = String(!tree.callersFirst);
    this.callers.ariaPressed = String(tree.callersFirst);
    this.kernel.ariaPressed = String(state.kernel === 'hide');
    this.kernel.hidden = !state.kernel && !profile.functions.some(({ kind }) => kind.name === 'kernel');
    for (const key of /** @type {const} */ (['search', 'only', 'ignore'])) {
      if (this[key].value !== (state[key] ?? '')) this[key].value = state[key] ?? '';
      this[key].ariaInvalid = String(Boolean(view[key].problem));
    }
    FlameDom.offer(this.labels, profile.labels.labels.slice(0, 2000).sort().map((label) => [label, label]));
    if (this.label.value !== (state.context ?? '')) this.label.value = state.context ?? '';
    Object.assign(this.label, { hidden: profile.labels.labels.length === 0, ariaInvalid: String(Boolean(view.context.problem)) });
    this.matched.title = this.matched.value = view.matched();
    this.matched.classList.toggle('sw-problem', Boolean(view.search.problem));
    for (const step of this.steps) step.hidden = !view.matches?.weightIn(tree.root);
    if (state.only || state.ignore) this.filters.hidden = false;
    this.filter.ariaPressed = String(!this.filters.hidden);
    this.problems.value = Object.entries({ Focus: view.only, Ignore: view.ignore }).map(([label, { problem, marks }]) =>
      problem ? `${label} is not applied. ${problem}.` : marks?.includes(1) === false ? `${label} matches nothing.` : '').join(' ');
    this.reset.disabled = view.zoomed === tree.root;
    Object.assign(this.focus, { hidden: !state.focus, textContent: `✕ ${state.focus}` });
    this.explanation.textContent = view.explanation();
    this.caption.hidden = !this.explanation.textContent;
  }
}
