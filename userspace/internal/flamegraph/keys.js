/** The keyboard's commands, and the panel that lists them. */
class FlameKeys {
  /** @type {[keys: string, what: string][]} */
  static help = [
    ['Click, Enter', 'Zoom to a box. On a touch screen, tap it twice'],
    ['Backspace', 'Zoom out one step'],
    ['← ↑ → ↓', 'Move between boxes'],
    ['Home, End', 'Go to the root, or down the heaviest path'],
    ['f', 'Show one function, wherever it is called'],
    ['/', 'Search by text, wildcard or regular expression'],
    ['n, N', 'Go to the next match, or the one before'],
    ['Esc', 'Clear the search, then the zoom, then the function, then the time'],
    ['c', 'Callers first, or top down'],
    ['k', 'Hide or show the kernel'],
    ['e', 'Next event'],
    ['t', 'Show or hide the table'],
    ['d', 'Dark or light'],
    ['?', 'This list'],
  ];

  /** @param {FlameApp} app @param {AbortSignal} signal */
  constructor(app, signal) {
    const { element } = FlameDom;
    this.app = app;
    this.element = element('dl', 'sw-help', ...FlameKeys.help.flatMap(([keys, what]) => [element('dt', '', keys), element('dd', '', what)]));
    this.element.hidden = true;
    document.addEventListener('keydown', (event) => this.onKey(event), { signal });
  }

  toggleHelp() {
    this.element.hidden = !this.element.hidden;
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { target, key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || !(target instanceof Element)) return;
    const { toolbar, graph } = this.app;
    // Keys that move belong to whatever else on the page has the focus.
    const moves = target === document.body || target === graph.scroller || (toolbar.element.contains(target) && key !== 'Enter');
    const action = target === toolbar.search ? this.inSearch(event.shiftKey)[key]
      : target.closest('input, select, textarea') ? undefined
      : (this.commands()[key] ?? (moves ? this.moves()[key] : undefined));
    if (!action) return;
    event.preventDefault();
    action();
  }

  /** @param {boolean} shift @returns {Record<string, (() => void) | undefined>} */
  inSearch(shift) {
    const { app } = this;
    return {
      Enter: () => app.visitMatch(shift ? -1 : 1),
      ArrowDown: () => app.graph.scroller.focus(),
      Escape: () => {
        app.change({ search: '' });
        app.graph.scroller.focus();
      },
    };
  }

  /** @returns {Record<string, (() => void) | undefined>} */
  commands() {
    const { app } = this;
    const { toolbar, graph } = app;
    const { state, profile, measure, tree } = app.view;
    const { events } = profile.data;
    const box = graph.marked ?? graph.selected;
    return {
      '/': () => {
        toolbar.search.focus();
        toolbar.search.select();
      },
      '?': () => this.toggleHelp(),
      c: () => app.turn(!tree.callersFirst),
      d: FlameTheme.toggle,
      e: () => events.length > 1 && app.change({ event: events[(events.indexOf(measure.event) + 1) % events.length].name }),
      f: () => box.fn >= 0 && app.change({ focus: box.name, zoom: '' }),
      k: () => toolbar.kernel.click(),
      n: () => app.visitMatch(1),
      N: () => app.visitMatch(-1),
      t: () => app.toggleTable(),
      Escape: () => {
        if (!this.element.hidden) this.toggleHelp();
        else app.change(state.search ? { search: '' } : state.zoom ? { zoom: '' } : state.focus ? { focus: '' } : { during: '', moment: '', tracks: '' });
      },
    };
  }

  /** @returns {Record<string, (() => void) | undefined>} */
  moves() {
    const { app } = this;
    const { graph } = app;
    const { layout, selected, zoomed } = graph;
    /** @type {(find: () => FlameBox) => () => void} */
    const select = (find) => () => {
      graph.scroller.focus({ preventScroll: true });
      graph.select(find());
    };
    return {
      ArrowUp: select(() => selected.parent ?? selected),
      ArrowDown: select(() => layout.below(selected)),
      ArrowLeft: select(() => layout.beside(selected, -1)),
      ArrowRight: select(() => layout.beside(selected, 1)),
      Home: select(() => zoomed.tree.root),
      End: select(() => layout.deepest(selected)),
      Enter: () => app.choose(selected),
      Backspace: () => app.change({ zoom: (zoomed.parent ?? zoomed).names() }),
    };
  }
}
