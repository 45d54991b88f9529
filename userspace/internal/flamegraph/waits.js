/** The timeline above the graph: its controls, its strips, and the chosen moment with whoever ended it. */
class FlameWaits {
  /** @param {FlameApp} app @param {FlameTimeline} timeline */
  constructor(app, timeline) {
    const { element, button, select } = FlameDom;
    this.app = app;
    this.timeline = timeline;
    this.strips = new FlameStrips(app, timeline);
    this.longest = select('sw-longest', 'The longest wait with each stack', (moment) => this.goTo(timeline.parseMoment(moment)));
    FlameDom.offer(this.longest, [['', 'Longest waits…'], ...this.places()]);
    this.longest.hidden = timeline.data.places.length === 0;
    this.bounds = ['From', 'To'].map((label) => {
      const input = Object.assign(element('input', `sw-${label.toLowerCase()}`), { ariaLabel: `${label}, in seconds`, inputMode: 'decimal' });
      input.addEventListener('change', () => this.typeRange());
      return input;
    });
    this.zoomIn = button('sw-zoom-in', 'Zoom in', 'Fill the strips with the range', () => app.change({ window: app.view.state.during }));
    this.zoomOut = button('sw-zoom-out', 'Zoom out', 'Show four times as much', () => app.change({ window: this.around(this.strips.window, 1.5) }));
    this.clear = button('sw-clear', 'Clear', 'Show all of the time and every thread', () => app.change({ during: '', window: '', tracks: '', moment: '' }));
    this.legend = element('div', 'sw-legend');
    this.chain = element('div', 'sw-chain');
    this.element = element('section', 'sw-timeline',
      element('div', 'sw-toolbar', element('div', 'sw-row', this.longest, element('label', '', this.bounds[0], 'to', this.bounds[1], 's'),
        this.zoomIn, this.zoomOut, this.clear, this.legend)),
      this.strips.element, this.chain);
  }

  /** @returns {[moment: string, label: string][]} */
  places() {
    const { timeline } = this;
    const { places } = timeline.data;
    return Array.from({ length: places.length / 4 }, (_, i) => {
      const wait = timeline.moment(places[4 * i]);
      const where = timeline.frames(wait.stack).slice(0, 7).map(({ name }) => name.slice(0, 32)).join(' < ');
      const usual = places[4 * i + 1] > 1 ? ` (median of ${places[4 * i + 1]}: ${FlameWaits.time(places[4 * i + 2])})` : '';
      return [String(wait.index), `${places[4 * i + 3] ? 'idle? ' : ''}${FlameWaits.time(wait.value)}${usual} ${wait.state === FlameTimeline.preempted ? 'preempted ' : ''}in ${where}`];
    });
  }

  /** @param {number} nanoseconds */
  static time(nanoseconds) {
    return FlameText.amount(nanoseconds, 'nanoseconds');
  }

  /** Choosing a wait also chooses its time. @param {FlameMoment | null} moment @returns {FlameState} */
  static choose(moment) {
    const during = moment && moment.end > moment.time ? FlameTimeline.spellRange({ from: moment.time, to: moment.end }) : '';
    return { moment: moment ? String(moment.index) : '', during };
  }

  /** Chooses a wait, and brings it into view. @param {FlameMoment | null} wait */
  goTo(wait) {
    const window = wait ? this.around({ from: wait.time, to: wait.end }, 2) : '';
    this.app.change({ ...FlameWaits.choose(wait), window });
    if (wait) this.strips.reveal(wait.thread);
  }

  /** Widens a range on each side by some times its length. @param {FlameRange} range @param {number} times */
  around({ from, to }, times) {
    const wider = { from: from - times * (to - from), to: Math.min(this.timeline.whole.to, to + times * (to - from)) };
    return wider.from <= 0 && wider.to === this.timeline.whole.to ? '' : FlameTimeline.spellRange(wider);
  }

  typeRange() {
    const [from, to] = this.bounds.map((input) => Math.round(1e9 * Number(input.value.trim() || input.placeholder)));
    const valid = from >= 0 && from < Math.min(to, this.timeline.whole.to) && to < Infinity;
    for (const input of this.bounds) input.ariaInvalid = String(!valid);
    if (valid) this.app.change({ during: this.bounds.some((input) => input.value.trim()) ? `${from}-${to}` : '', moment: '' });
  }

  /** Says in one line what a moment was. @param {FlameMoment} moment @param {FlameView} view */
  static summary({ state, column, value, time, woken, end, waker, context }, { profile }) {
    const event = profile.data.events[column];
    const what = [`${event.name}: ${FlameText.quantity(value, event)}`, 'running', `waited ${FlameWaits.time(value)}`, `waited ${FlameWaits.time(value)} for a CPU`];
    const queued = waker >= 0 && `${FlameWaits.time(end - woken)} of it on the run queue`;
    return [`${what[state]} at ${(time / 1e9).toFixed(6)} s`, queued, profile.labels.spell(context)].filter(Boolean).join(' · ');
  }

  /** @param {FlameView} view @param {FlameView | null} before */
  show(view, before) {
    const { state, during, window, moment } = view;
    const chosen = moment ? String(moment.index) : '';
    this.longest.value = [...this.longest.options].some(({ value }) => value === chosen) ? chosen : '';
    /** @type {(time: number) => string} */
    const seconds = (time) => String(Number((time / 1e9).toFixed(6)));
    for (const [i, key] of /** @type {const} */ (['from', 'to']).entries()) {
      Object.assign(this.bounds[i], { value: during ? seconds(during[key]) : '', placeholder: seconds(this.timeline.whole[key]), ariaInvalid: 'false' });
    }
    this.zoomIn.disabled = !during || state.during === state.window;
    this.zoomOut.disabled = !window;
    this.clear.disabled = !during && !window && !moment && view.tracks.size === 0;
    if (!before || state.moment !== before.state.moment) {
      this.strips.links = moment ? this.timeline.chain(moment) : [];
      this.chain.replaceChildren(...(moment ? this.cards(moment, view) : []));
    }
    this.chain.hidden = !moment;
  }

  /** @param {FlameMoment} moment @param {FlameView} view */
  cards(moment, view) {
    const { element, button } = FlameDom;
    const { timeline, app } = this;
    /** @type {(role: string, thread: number, text: string, stack: FlameCall[]) => HTMLElement} */
    const card = (role, thread, text, stack) => {
      const { name = '', tid = 0 } = timeline.tracks[thread] ?? {};
      const who = tid ? button('sw-name', name, 'Show only this thread in the graph', () => app.change({ tracks: String(thread) })) : element('span', 'sw-name', name);
      const frames = stack.slice(0, 500).map(({ name, place }) =>
        Object.assign(element('li', 'sw-place', element('span', '', name), element('span', 'sw-dim', place.replace(/^.*\//, ''))), { title: `${name}\n${place}` }));
      return element('div', 'sw-card', element('div', '', role, who), element('div', 'sw-dim', text), element('ol', '', ...frames));
    };
    const cards = [card('', moment.thread, FlameWaits.summary(moment, view), timeline.frames(moment.stack))];
    for (const { wait, meanwhile } of this.strips.links) {
      cards.push(card('woken by ', wait.waker, `at ${(wait.woken / 1e9).toFixed(6)} s`, timeline.frames(wait.wakerStack)));
      if (!meanwhile) continue;
      cards.push(card('until then ', wait.waker, `was ${meanwhile.asleep ? 'asleep' : 'busy'} for ${FlameWaits.time(meanwhile.spent)} in`, meanwhile.frames));
    }
    if (moment.state === FlameTimeline.asleep && moment.waker < 0) cards.push(element('div', 'sw-card sw-dim', 'No waker was recorded for this wait.'));
    return cards;
  }

  paint() {
    const dark = FlameTheme.isDark();
    const { states } = this.timeline;
    this.legend.replaceChildren(...FlameStrips.states.filter((_, state) => states.has(state) || (state === FlameStrips.between && this.strips.fillsGaps)).map(([name, ...colours]) =>
      FlameDom.element('span', '', FlameDom.swatch(colours[Number(dark)]), name)));
    this.strips.redraw();
  }
}
