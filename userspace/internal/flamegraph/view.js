/**
 * @typedef {object} FlameState What the user chose. It is all strings, so that it fits in a link.
 * @property {string} [event]
 * @property {string} [view] "callers" for the callers-first view.
 * @property {string} [focus] The one function to show.
 * @property {string} [zoom] The names down to the zoomed box, one on a line.
 * @property {string} [search]
 * @property {string} [only] A search that stacks must match. The toolbar calls it Focus, as "report --focus" does.
 * @property {string} [ignore] A search that stacks must not match.
 * @property {string} [kernel] "hide" to give kernel time to the frame that called the kernel.
 * @property {string} [context] A label that samples must have, or a search for some.
 * @property {string} [during] The range of a timeline that the graph shows, as "from-to" in nanoseconds.
 * @property {string} [window] The range that the strips show.
 * @property {string} [tracks] The threads that the graph shows, as numbers and commas.
 * @property {string} [moment] The chosen wait or sample.
 * @property {string} [scale] A FlameScale.
 * @property {string} [sort] "total" to sort the table by total.
 * @property {string} [order] "grew" or "shrank", to sort a difference with its sign.
 */

/** All that follows from a profile and a state. It takes over from the view before whatever has not changed. */
class FlameView {
  /** @type {(keyof FlameState)[]} */
  static keys = ['event', 'view', 'focus', 'zoom', 'search', 'only', 'ignore', 'kernel', 'scale', 'sort', 'order',
    'context', 'during', 'window', 'tracks', 'moment'];

  /** @param {FlameProfile} profile @param {FlameState} state @param {FlameView} [before] */
  constructor(profile, state, before) {
    this.profile = profile;
    /** @type {FlameState} */
    this.state = Object.fromEntries(FlameView.keys.map((key) => [key, state[key]]).filter(([, value]) => value));
    /** @type {Map<string, {inputs: unknown[], value: any}>} */
    this.kept = new Map();
    /** @type {<T>(name: string, inputs: unknown[], make: () => T) => T} */
    const keep = (name, inputs, make) => {
      const old = before?.kept.get(name);
      const entry = old?.inputs.every((input, i) => input === inputs[i]) ? old : { inputs, value: make() };
      this.kept.set(name, entry);
      return entry.value;
    };
    const { event, view, focus, zoom, kernel, scale } = this.state;
    const search = keep('search', [profile, state.search?.trim() || '', kernel], () => profile.searchFunctions(state.search, kernel === 'hide'));
    const only = keep('only', [profile, state.only?.trim() || ''], () => profile.searchFrames(state.only));
    const ignore = keep('ignore', [profile, state.ignore?.trim() || ''], () => profile.searchFrames(state.ignore));
    const { timeline } = profile;
    const context = keep('context', [profile, this.state.context], () => profile.labels.search(state.context));
    const during = keep('during', [profile, this.state.during], () => timeline?.parseRange(state.during) ?? null);
    const tracks = keep('tracks', [profile, this.state.tracks], () => timeline?.parseTracks(state.tracks) ?? /** @type {Set<number>} */ (new Set()));
    const measure = keep('measure', [profile, event, scale, kernel, only, ignore, context, during, tracks], () => new FlameMeasure(profile, event, scale,
      { only: only.marks, ignore: ignore.marks, hideKernel: kernel === 'hide', contexts: context.marks, during, tracks }));
    const callersFirst = view === 'callers';
    const sought = callersFirst && !focus && search.marks?.includes(1) ? search.marks : null;
    const tree = keep('tree', [measure, callersFirst, focus, sought], () => new FlameTree(measure, callersFirst, profile.named(focus), sought));
    const zoomed = tree.find(zoom);
    this.search = search;
    this.only = only;
    this.ignore = ignore;
    this.context = context;
    this.during = during;
    this.tracks = tracks;
    this.window = timeline?.parseRange(state.window) ?? null;
    this.moment = timeline?.parseMoment(state.moment) ?? null;
    this.measure = measure;
    this.tree = tree;
    this.zoomed = zoomed;
    this.matches = keep('matches', [tree, search], () => search.marks && new FlameMatches(tree, search.marks));
    /** @type {FlameSides} The weights of the stacks in the zoomed box. */
    this.sides = keep('sides', [zoomed], () => (zoomed.depth > 0 ? measure.within(tree.stacksOf(zoomed)) : measure));
  }

  /** Says how much the search found. */
  matched() {
    const { profile, measure, sides, zoomed } = this;
    const { marks, reading, problem } = this.search;
    const { percent } = FlameText;
    if (!marks) return problem;
    const nodes = profile.outermost((fn) => marks[fn] === 1);
    const [value, base, inZoom] = [measure.values, measure.base, sides.values].map(({ total }) => nodes.reduce((sum, node) => sum + total[node], 0));
    if (value + base === 0) return marks.includes(1) ? 'No match in the stacks shown' : 'No match';
    const before = profile.data.difference ? `, was ${percent(base, measure.baseWhole)}` : '';
    const share = zoomed.depth > 0 ? `${percent(inZoom, zoomed.value)} of the zoom, ${percent(value, measure.whole)} of all` : percent(value, measure.whole);
    return [`Matched ${share}${before}`, FlameText.quantity(value, { ...measure.event, period: 0 }), reading && `as a ${reading}`].filter(Boolean).join(' · ');
  }

  /** Says what part of a timeline the graph shows. */
  part() {
    const { during, tracks, profile, measure } = this;
    if (!measure.timed) return `The event ${measure.event.name} has no times, so the graph shows all of it.`;
    const who = tracks.size === 1 ? profile.timeline?.tracks[[...tracks][0]].name : `${tracks.size || 'all'} threads`;
    return `The graph shows ${who}${during ? `, for ${FlameWaits.time(during.to - during.from)}` : ''}.`;
  }

  /** Says what the graph is, where that is not plain. */
  explanation() {
    const { profile, measure, tree, state } = this;
    const { root } = tree;
    const sentences = [];
    if (state.focus && root.fn < 0) sentences.push(`This profile has no function ${state.focus}.`);
    if (root.fn >= 0) {
      const [self, total] = [measure.values.functionSelf[root.fn], root.value].map((value) => FlameText.percent(value, measure.whole));
      sentences.push(`${root.name} has ${total} of all, and ${self} in itself.`, FlameText.meaning(profile.functions[root.fn]));
      sentences.push(tree.callersFirst ? 'Its callers are below it.' : 'What it calls is below it, with any recursion folded in.');
    } else if (tree.fromLeaves) {
      sentences.push('The first row is each function’s own time, without its callees. To see who calls a function, search for it or choose it.');
    } else if (tree.callersFirst) {
      sentences.push('The first row is the functions that match, each with the time of its callees. Their callers are below.');
    }
    if (this.during || this.tracks.size > 0) sentences.push(this.part());
    if (this.context.problem) sentences.push(`The label is not applied. ${this.context.problem}.`);
    if (measure.filtered) sentences.push(`The filters keep ${FlameText.percent(measure.values.total[0], measure.whole)} of all.`);
    if (profile.data.difference) sentences.push(FlameText.comparison(measure));
    return sentences.filter(Boolean).join(' ');
  }
}
