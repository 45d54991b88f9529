/**
 * @typedef {object} FlameTimelineData Times are nanoseconds, and an index of -1 means none.
 * @property {{name: string, tid: number, stretches: number[], hits: number[]}[]} threads A stretch is three numbers: how far its
 *   moment is from that of the one before, the gap between the two, and its length. Hits are moments.
 * @property {string[]} names
 * @property {number[]} nodes Four numbers for each frame of a stack: its caller, the names of its function and its place, its kind.
 * @property {number[]} activities Nine numbers each, in the order of FlameActivity.
 * @property {number[]} moments Four numbers each: the time since the one before, the value, the time on the run queue, the activity.
 * @property {number[]} places Four numbers for each stack that has waits: the longest moment, their count, their median, and 1 if idle.
 *
 * @typedef {object} FlameActivity
 * @property {number} thread
 * @property {number} column
 * @property {number} state One of FlameTimeline's.
 * @property {number} context
 * @property {number} stack A node.
 * @property {number} waker A thread.
 * @property {number} wakerStack
 * @property {number} row The row that has the value, but for the time on the run queue.
 * @property {number} queuedRow
 *
 * @typedef {FlameActivity & {index: number, time: number, value: number, woken: number, end: number}} FlameMoment
 * @typedef {{name: string, tid: number, hits: number[], moments: Int32Array, from: Float64Array, to: Float64Array}} FlameTrack
 * @typedef {{from: number, to: number}} FlameRange
 * @typedef {{name: string, place: string, kind: string}} FlameCall
 * @typedef {{asleep: boolean, frames: FlameCall[], spent: number, moment: number, longest: number}} FlameShare The time with one stack.
 * @typedef {{wait: FlameMoment, meanwhile: FlameShare | null}} FlameLink A wait, and what its waker did during it.
 */

/** The samples one by one. */
class FlameTimeline {
  static hit = 0;
  static running = 1;
  static asleep = 2;
  static preempted = 3;

  /** @param {FlameTimelineData} data @param {FlameData} profile */
  constructor(data, { duration, kinds, events }) {
    this.data = data;
    this.kinds = kinds;
    this.events = events;
    /** @type {FlameRange} */
    this.whole = { from: 0, to: Math.max(1, duration) };
    this.times = new Float64Array(data.moments.length / 4);
    for (let i = 0, time = 0; i < this.times.length; i++) this.times[i] = time += data.moments[4 * i];
    /** @type {FlameActivity[]} */
    this.activities = Array.from({ length: data.activities.length / 9 }, (_, i) => {
      const [thread, column, state, context, stack, waker, wakerStack, row, queuedRow] = data.activities.slice(9 * i, 9 * i + 9);
      return { thread, column, state, context, stack, waker, wakerStack, row, queuedRow };
    });
    /** The events that have times. */
    this.columns = new Set(this.activities.map(({ column }) => column));
    /** The states that it has. A sleep that was woken has time on the run queue. */
    this.states = new Set(this.activities.flatMap(({ state, waker }) => (waker < 0 ? state : [state, FlameTimeline.preempted])));
    /** @type {FlameTrack[]} */
    this.tracks = data.threads.map(({ name, tid, stretches, hits }) => {
      const count = stretches.length / 3;
      const track = { name, tid, hits, moments: new Int32Array(count), from: new Float64Array(count), to: new Float64Array(count) };
      for (let i = 0, moment = 0, time = 0; i < count; i++) {
        track.moments[i] = moment += stretches[3 * i];
        track.from[i] = time += stretches[3 * i + 1];
        track.to[i] = time += stretches[3 * i + 2];
      }
      return track;
    });
  }

  /** @param {number} moment */
  activity(moment) {
    return this.activities[this.data.moments[4 * moment + 3]];
  }

  /** @param {number} index @returns {FlameMoment} */
  moment(index) {
    const [time, value, queued, activity] = [this.times[index], this.data.moments[4 * index + 1], this.data.moments[4 * index + 2], this.activity(index)];
    const end = activity.state >= FlameTimeline.asleep ? time + value : time;
    return { ...activity, index, time, value, woken: end - queued, end };
  }

  /** Reads a moment from a link. @param {string | undefined} text */
  parseMoment(text = '') {
    return /^\d+$/.test(text) && Number(text) < this.times.length ? this.moment(Number(text)) : null;
  }

  /** Reads a range from a link. @param {string | undefined} text @returns {FlameRange | null} */
  parseRange(text = '') {
    const [from, to] = (/^(\d+)-(\d+)$/.exec(text) ?? []).slice(1).map((time) => Math.min(Number(time), this.whole.to));
    return from < to ? { from, to } : null;
  }

  /** @param {FlameRange} range */
  static spellRange({ from, to }) {
    return `${Math.max(0, Math.floor(from))}-${Math.ceil(to)}`;
  }

  /** Reads threads from a link. @param {string | undefined} text */
  parseTracks(text = '') {
    return new Set(text.split(',').filter((part) => /^\d+$/.test(part)).map(Number).filter((track) => track < this.tracks.length));
  }

  /**
   * Adds a column's values to their rows. A wait counts for its part in the range.
   * @param {Float64Array} rows @param {number} column @param {FlameRange | null} range @param {Set<number>} tracks All if empty.
   * @param {Uint8Array | null} contexts
   */
  weigh(rows, column, range, tracks, contexts) {
    const { times, activities, data: { moments } } = this;
    const { from, to } = range ?? { from: 0, to: Infinity };
    const wanted = activities.map((a) => a.column === column && (tracks.size === 0 || tracks.has(a.thread)) && (!contexts || contexts[a.context] === 1));
    for (let i = 0; i < times.length && times[i] < to; i++) {
      if (!wanted[moments[4 * i + 3]]) continue;
      const { state, row, queuedRow } = activities[moments[4 * i + 3]];
      const end = times[i] + moments[4 * i + 1];
      const woken = end - moments[4 * i + 2];
      if (state < FlameTimeline.asleep) {
        if (times[i] >= from && row >= 0) rows[row] += moments[4 * i + 1];
      } else {
        if (row >= 0) rows[row] += Math.max(0, Math.min(woken, to) - Math.max(times[i], from));
        if (queuedRow >= 0) rows[queuedRow] += Math.max(0, Math.min(end, to) - Math.max(woken, from));
      }
    }
    return rows;
  }

  /** Returns the first stretch of a track that ends after a time. @param {FlameTrack} track @param {number} time */
  static stretchAfter({ to }, time) {
    let [low, high] = [0, to.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (to[middle] > time) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  /** Returns the moment that fills most of a short time, or else a hit in it. @param {FlameTrack} track @param {FlameRange} range */
  momentIn(track, { from, to }) {
    let [best, most] = [track.hits.find((hit) => this.times[hit] >= from && this.times[hit] <= to) ?? -1, 0];
    for (let i = FlameTimeline.stretchAfter(track, from); track.from[i] < to; i++) {
      const part = Math.min(track.to[i], to) - Math.max(track.from[i], from);
      if (part > most) [best, most] = [track.moments[i], part];
    }
    return best < 0 ? null : this.moment(best);
  }

  /** Follows a wait to its waker, and on while that thread was itself in one long wait, as Chain does in Go. @param {FlameMoment} wait */
  chain(wait) {
    /** @type {FlameLink[]} */
    const links = [];
    for (let from = wait.time; links.length < 16 && wait.waker >= 0; ) {
      const meanwhile = this.meanwhile(this.tracks[wait.waker], { from, to: wait.woken });
      links.push({ wait, meanwhile });
      if (!meanwhile?.asleep || 2 * meanwhile.longest <= wait.woken - from || !this.tracks[this.activity(meanwhile.moment).waker]?.tid) break;
      wait = this.moment(meanwhile.moment);
      from = Math.max(from, wait.time);
    }
    return links;
  }

  /** Finds the deepest stack in which a thread spent most of its sleep in a range, or else of its work. @param {FlameTrack} track @param {FlameRange} range */
  meanwhile(track, { from, to }) {
    /** @type {Map<number, FlameShare>} */
    const known = new Map();
    /** @type {(moment: FlameMoment, asleep: boolean, part: number, spent: number) => void} */
    const add = ({ index, stack }, asleep, part, spent) => {
      if (part <= 0) return;
      const share = known.get(2 * stack + Number(asleep)) ?? { asleep, frames: this.frames(stack), spent: 0, moment: -1, longest: 0 };
      known.set(2 * stack + Number(asleep), share);
      share.spent += spent;
      if (part > share.longest) [share.moment, share.longest] = [index, part];
    };
    for (let i = FlameTimeline.stretchAfter(track, from); track.from[i] < to; i++) {
      const [moment, start, end] = [this.moment(track.moments[i]), Math.max(track.from[i], from), Math.min(track.to[i], to)];
      if (moment.state === FlameTimeline.running) {
        add(moment, false, end - start, Math.min(moment.value * (this.events[moment.column].period || 1), to - from));
        continue;
      }
      // Once woken, a thread waits only for a CPU, and its waker is not to blame.
      const woken = Math.min(Math.max(moment.woken, start), end);
      add(moment, true, woken - start, woken - start);
      add(moment, false, end - woken, end - woken);
    }
    /** @type {(shares: FlameShare[]) => number} */
    const sum = (shares) => shares.reduce((total, { spent }) => total + spent, 0);
    const [awake, asleep] = [false, true].map((state) => [...known.values()].filter((share) => share.asleep === state));
    let [shares, depth] = [sum(asleep) > sum(awake) ? asleep : awake, 0];
    const whole = sum(shares);
    if (whole <= 0) return null;
    for (; ; depth++) {
      /** @type {Map<string, FlameShare[]>} */
      const byName = new Map();
      for (const share of shares.filter(({ frames }) => depth < frames.length)) {
        const { name } = share.frames[share.frames.length - 1 - depth];
        if (!byName.get(name)?.push(share)) byName.set(name, [share]);
      }
      const most = [...byName.values()].find((callees) => 2 * sum(callees) > whole);
      if (!most) break;
      shares = most;
    }
    const best = shares.reduce((a, b) => (b.longest > a.longest ? b : a));
    return { ...best, frames: best.frames.slice(best.frames.length - depth), spent: Math.min(sum(shares), to - from) };
  }

  /** Returns a stack's frames, leaf first, and without the kernel's unless it has no others. @param {number} node @returns {FlameCall[]} */
  frames(node) {
    const { kinds } = this;
    const { nodes, names } = this.data;
    const frames = [];
    for (; node >= 0; node = nodes[4 * node]) {
      frames.push({ name: names[nodes[4 * node + 1]], place: names[nodes[4 * node + 2]], kind: kinds[nodes[4 * node + 3]].name });
    }
    return frames.some(({ kind }) => kind !== 'kernel' && kind !== 'marker') ? frames.filter(({ kind }) => kind !== 'kernel') : frames;
  }
}
