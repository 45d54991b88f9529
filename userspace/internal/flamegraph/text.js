/** Names and numbers, in words. */
const FlameText = {
  /** Fits a name into a box. It gives up a script's file first, and then its qualifiers. @param {FlameBox} box @param {number} letters */
  label({ name: full, tree, fn }, letters) {
    if (full.length <= letters) return full;
    const name = full.replace(/ \([^()]+\.\w+\)$/, '');
    if (name.length <= letters) return name;
    const own = (tree.profile.functions[fn]?.own ?? full.length) - (full.length - name.length);
    if (own < letters) return `…${name.slice(1 - letters)}`;
    return own === letters ? name.slice(-own) : `${name.slice(-own, letters - 1 - own)}…`;
  },

  /** Says what a frame stands for, if it is not simply a function. @param {FlameFunction} fn */
  meaning({ name, kind }) {
    if (name === '[GC]') return 'The garbage collector. Its total is all time spent collecting; the frames below it are its own.';
    if (name === '[elided]') return 'The middle of a very deep stack was left out here.';
    if (name.startsWith('[woken ')) return 'The wait above was ended by the stack below.';
    if (name === '[run queue]') return 'The thread could run, and waited for a CPU.';
    if (name === '[rare]') return 'Light stacks, of which only the total was kept.';
    if (name.startsWith('[incomplete')) return 'The walk stopped here, so the callers of the frames below are not known.';
    return name.endsWith('~') && kind.name === 'Haskell' ? 'A thunk or a local function of this binding.' : '';
  },

  /** @param {number} part @param {number} whole */
  percent(part, whole) {
    const share = whole > 0 ? (100 * part) / whole : 0;
    if (share > 0 && share < 0.005) return '<0.01%';
    return `${share.toFixed(share !== 0 && Math.abs(share) < 1 ? 2 : 1)}%`;
  },

  /** @param {number} value */
  figure(value) {
    return value.toLocaleString('en', value < 100 ? { maximumSignificantDigits: value < 0.1 ? 2 : 3 } : { maximumFractionDigits: 0 });
  },

  /** @param {string} figure @param {string} plural */
  counted(figure, plural) {
    return `${figure} ${figure === '1' ? plural.replace(/^(\w+)s\b/, '$1') : plural}`;
  },

  /** @param {number} value @param {string} unit */
  amount(value, unit) {
    const isTime = unit === 'nanoseconds';
    if (!isTime && unit !== 'bytes') return value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 });
    const names = isTime ? ['ns', 'µs', 'ms', 's', 'min', 'h'] : ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
    const steps = isTime ? [1000, 1000, 1000, 60, 60] : [1024, 1024, 1024, 1024];
    let power = 0;
    for (; value >= (steps[power] === 60 ? 120 : steps[power]); power++) value /= steps[power];
    return `${value.toFixed(power > 0 ? 2 : 0)} ${names[power]}`;
  },

  /** An amount that says what it counts and, for samples of a clock, how long they took. @param {number} value @param {FlameEvent} event */
  quantity(value, { name, unit, period }) {
    const amount = FlameText.amount(value, unit);
    if (unit === 'nanoseconds' || unit === 'bytes') return name === 'off-cpu' ? `${amount} blocked` : amount;
    const time = period > 0 ? ` (${FlameText.amount(value * period, 'nanoseconds')})` : '';
    return FlameText.counted(amount, unit === 'count' ? 'events' : unit) + time;
  },

  /** What a value comes to in each second, as a figure and its unit. @param {number} value @param {FlameMeasure} measure */
  rateParts(value, { event: { name, unit, period }, seconds }) {
    const rate = value / seconds;
    if (unit === 'nanoseconds') return [FlameText.figure(rate / 1e9), name === 'off-cpu' ? 'threads blocked' : 'threads'];
    if (period > 0) return [FlameText.figure((rate * period) / 1e9), 'cores'];
    return [unit === 'bytes' ? FlameText.amount(rate, unit) : FlameText.figure(rate), 'a second'];
  },

  /** @param {number} value @param {FlameMeasure} measure */
  rate(value, measure) {
    const [figure, unit] = FlameText.rateParts(value, measure);
    return FlameText.counted(figure, unit);
  },

  /** A change: of the rate where rates are compared, and else of the amount. @param {number} change @param {FlameMeasure} measure */
  signed(change, measure) {
    const size = Math.abs(change) < 1e-6 ? 0 : Math.abs(change);
    const text = measure.scale === 'rate' ? FlameText.rateParts(size, measure)[0] : FlameText.amount(size, measure.event.unit);
    return /[1-9]/.test(text) ? (change > 0 ? '+' : '−') + text : text;
  },

  /** @param {number} value @param {number} base Scaled. @param {FlameMeasure} measure */
  change(value, base, measure) {
    const { event, scale, baseScale } = measure;
    if (base === 0) return 'new';
    const relative = value === 0 ? 'gone' : (value > base ? '+' : value < base ? '−' : '') + FlameText.percent(Math.abs(value - base), base);
    const measured = FlameText.amount(base / baseScale, event.unit);
    const was = scale === 'rate' ? `${FlameText.rate(base, measure)} (${FlameText.quantity(base / baseScale, { ...event, period: 0 })})`
      : baseScale === 1 ? measured : `${measured}, scaled to ${FlameText.amount(base, event.unit)}`;
    return `was ${was}: ${FlameText.signed(value - base, measure)}, ${relative}`;
  },

  /** Says how a base is compared. @param {FlameMeasure} measure */
  comparison({ profile, event, scale, baseScale }) {
    const { duration, baseDuration } = profile.data;
    const [now, before] = [duration, baseDuration].map((length) => FlameText.amount(length, 'nanoseconds'));
    const lengths = duration && baseDuration ? ` It covers ${before}, against ${now}.` : '';
    const scaled = baseScale !== event.restated && { none: '', rate: 'the same length of time', share: 'the same total' }[scale];
    const reasons = [scaled, event.restated !== 1 && 'the same sampling rate'];
    const to = reasons.filter(Boolean).join(' and ');
    return (to ? `The baseline is scaled ×${baseScale.toLocaleString('en', { maximumSignificantDigits: 4 })}, to ${to}.` : 'The baseline is as measured.') + lengths;
  },

  /** What a box weighs, in one line. @param {FlameBox} box @param {FlameBox} zoomed */
  summary(box, zoomed) {
    const { measure, profile } = box.tree;
    const parts = [FlameText.quantity(box.value, measure.event)];
    if (measure.seconds > 0) parts.push(FlameText.rate(box.value, measure));
    if (profile.data.difference) return [...parts, FlameText.change(box.value, box.base, measure)].join(' · ');
    if (box.depth > zoomed.depth && zoomed.value !== measure.whole) {
      parts.push(`${FlameText.percent(box.value, zoomed.value)} of ${FlameText.label(zoomed, 32)}`);
    }
    return [...parts, `${FlameText.percent(box.value, measure.whole)} of all`].join(' · ');
  },

  /** The contents of a box's tooltip. @param {FlameBox} box @param {FlameBox} zoomed */
  details(box, zoomed) {
    const { element } = FlameDom;
    const { percent, quantity } = FlameText;
    const { profile, measure, callersFirst, fromLeaves } = box.tree;
    const rows = [element('div', 'sw-name', box.name), element('div', '', FlameText.summary(box, zoomed))];
    if (box.fn < 0) return rows;
    const fn = profile.functions[box.fn];
    const lines = box.lines();
    const total = measure.values.functionTotal[box.fn];
    if (!callersFirst || !box.parent) {
      rows.push(element('div', '', `${quantity(lines.reduce((sum, { self }) => sum + self, 0), measure.event)} in itself`));
    } else if (fromLeaves && box.depth === 1 && total > box.value) {
      rows.push(element('div', '', `That is its own time. With its callees it has ${percent(total, measure.whole)}: choose it to see who calls it.`));
    }
    for (const { file, line, value } of lines.filter((place) => place.file).slice(0, 4)) {
      const share = lines.length > 1 ? percent(value, box.value) : '';
      rows.push(element('div', 'sw-place', element('span', '', line ? `${file}:${line}` : file), element('span', 'sw-dim', share)));
    }
    rows.push(element('div', '', FlameText.meaning(fn)));
    rows.push(element('div', 'sw-dim', [fn.kind.name, lines[0]?.pkg, lines[0]?.object].filter(Boolean).join(' · ')));
    return rows;
  },
};
