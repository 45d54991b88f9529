/** One column of values, spread over the nodes and the functions of a profile. */
class FlameWeights {
  /** @param {FlameProfile} profile @param {Float64Array} self The value of the stack that ends at each node. @param {Uint8Array} hidden */
  constructor({ parent, end, functionOf, functions }, self, hidden) {
    const total = self.slice();
    const functionSelf = new Float64Array(functions.length);
    const functionTotal = new Float64Array(functions.length);
    for (let node = parent.length - 1; node > 0; node--) total[parent[node]] += total[node];
    // A recursive function counts once: at its outermost node.
    const countedUntil = new Int32Array(functions.length);
    for (let node = 1; node < parent.length; node = total[node] > 0 ? node + 1 : end[node]) {
      const fn = functionOf[node];
      functionSelf[fn] += self[node];
      if (node >= countedUntil[fn] && !hidden[fn]) {
        functionTotal[fn] += total[node];
        countedUntil[fn] = end[node];
      }
    }
    this.self = self;
    this.total = total;
    this.functionSelf = functionSelf;
    this.functionTotal = functionTotal;
  }
}

/**
 * @typedef {'none' | 'rate' | 'share'} FlameScale How a base is made comparable: not at all, by time, or by total.
 * @typedef {{values: FlameWeights, base: FlameWeights}} FlameSides The base is scaled, and all zero if there is none.
 *
 * @typedef {object} FlameFilter
 * @property {Uint8Array | null} only Stacks must have one of these frames.
 * @property {Uint8Array | null} ignore Stacks must have none of these.
 * @property {boolean} hideKernel Whether kernel frames give their time to their caller.
 * @property {Uint8Array | null} contexts Samples must have one of these.
 * @property {FlameRange | null} during The part of a timeline that stands for all, with these threads.
 * @property {Set<number>} tracks
 */

/** One event of a profile, filtered, with its base scaled. */
class FlameMeasure {
  /** @param {FlameProfile} profile @param {string | undefined} eventName @param {string | undefined} scale @param {FlameFilter} filter */
  constructor(profile, eventName, scale, filter) {
    const { events, event, difference, duration, baseDuration, rates } = profile.data;
    const named = events.findIndex(({ name }) => name === eventName);
    const column = named < 0 ? event : named;
    this.profile = profile;
    this.event = events[column] ?? { name: '', unit: 'samples', period: 0, gauge: false, restated: 1 };
    this.filtered = filter.only !== null || filter.ignore !== null || filter.contexts !== null;
    /** Whether the event has times. */
    this.timed = profile.timeline?.columns.has(column) ?? false;
    const values = this.read(column, filter, null);
    const base = difference ? this.read(events.length + column, filter, null) : new Float64Array(0);
    /** Shares are of the sums before any filter. */
    this.whole = values.reduce((sum, value) => sum + value, 0);
    const baseWhole = base.reduce((sum, value) => sum + value, 0);
    const factors = { none: 1, rate: this.event.gauge ? 0 : duration / baseDuration, share: this.whole / baseWhole };
    /** The scales that this profile allows. */
    this.scales = /** @type {FlameScale[]} */ (Object.keys(factors)).filter((key) => factors[key] > 0 && factors[key] < Infinity);
    this.scale = this.scales.find((key) => key === (scale || (rates ? 'rate' : 'none'))) ?? 'none';
    const factor = factors[this.scale];
    /** What a measured value of the base has been multiplied by. */
    this.baseScale = factor * this.event.restated;
    this.baseWhole = baseWhole * factor;
    /** The seconds that rates are over, or 0 if none are shown. */
    this.seconds = (rates && !this.event.gauge) || this.scale === 'rate' ? duration / 1e9 : 0;
    /** Marks the functions that are hidden. A waker's stack follows a sleeper's kernel frames, so they are not only leaves. */
    this.hidden = Uint8Array.from(profile.functions, ({ kind }) => Number(filter.hideKernel && kind.name === 'kernel'));
    const ends = this.ends(filter);
    this.values = this.spread(filter.contexts ? this.read(column, filter, filter.contexts) : values, ends, 1);
    this.base = this.spread(filter.contexts && difference ? this.read(events.length + column, filter, filter.contexts) : base, ends, factor);
  }

  /** Returns a column's value for each row. @param {number} column @param {FlameFilter} filter @param {Uint8Array | null} contexts */
  read(column, { during, tracks }, contexts) {
    const { rowValues, data, timeline, labels } = this.profile;
    const values = new Float64Array(rowValues.length);
    if (timeline && this.timed) return timeline.weigh(values, column, during, tracks, contexts);
    if (contexts) return labels.weigh(values, column, contexts);
    for (let row = 0; row < values.length; row++) values[row] = data.rows[rowValues[row] + column];
    return values;
  }

  /** Returns the node at which each row ends once it is filtered, or -1. @param {FlameFilter} filter */
  ends({ only, ignore, hideKernel }) {
    const { profile } = this;
    const [wanted, unwanted] = [only, ignore].map((frames) => frames && profile.under(profile.frameOf, frames));
    return profile.rowNodes.map((node) => {
      if ((wanted && !wanted[node]) || unwanted?.[node]) return -1;
      while (hideKernel && node > 0 && profile.functions[profile.functionOf[node]].kind.name === 'kernel') node = profile.parent[node];
      return node;
    });
  }

  /** Returns the nearest caller of a node that is not hidden. @param {number} node */
  caller(node) {
    const { parent, functionOf } = this.profile;
    do node = parent[node];
    while (node > 0 && this.hidden[functionOf[node]]);
    return node;
  }

  /** @param {Float64Array} rows @param {Int32Array} ends @param {number} factor */
  spread(rows, ends, factor) {
    const self = new Float64Array(this.profile.parent.length);
    for (let row = 0; row < rows.length; row++) if (ends[row] >= 0) self[ends[row]] += rows[row] * factor;
    return new FlameWeights(this.profile, self, this.hidden);
  }

  /** Weighs only the stacks that end at marked nodes. @param {Uint8Array} marks @returns {FlameSides} */
  within(marks) {
    const [values, base] = [this.values, this.base].map((weights) =>
      weights.total[0] > 0 ? new FlameWeights(this.profile, weights.self.map((value, node) => value * marks[node]), this.hidden) : weights);
    return { values, base };
  }
}
