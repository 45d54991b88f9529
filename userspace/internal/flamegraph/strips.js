/** A strip of time for each thread. Only the strips in view are drawn, on a canvas that stays put. */
class FlameStrips {
  static rowHeight = 16;
  static axisHeight = 18;
  /** The name and the colours, light and dark, of each state. */
  static states = [
    ['event', '#7a4fd1', '#b597f5'], ['running', '#3d9e56', '#4cb868'], ['asleep', '#a9c6ec', '#3a577f'], ['run queue', '#e2711d', '#f08c3c'],
    ['between samples', '#bfe3c6', '#27492f'], ['other labels', '#e2e4e8', '#2b3038'],
  ];
  static between = 4;
  static other = 5;

  /** @param {FlameApp} app @param {FlameTimeline} timeline */
  constructor(app, timeline) {
    const { element } = FlameDom;
    this.app = app;
    this.timeline = timeline;
    /** The threads that have strips. */
    this.rows = [...timeline.tracks.keys()].filter((i) => timeline.tracks[i].tid || timeline.tracks[i].from.length || timeline.tracks[i].hits.length);
    /** Where running and waiting are both known, what is left is running that no sample fell on, or waits too short to keep. */
    this.fillsGaps = timeline.states.has(FlameTimeline.running) && timeline.states.has(FlameTimeline.asleep);
    this.canvas = element('canvas', '');
    const spacer = element('div', 'sw-spacer', this.canvas);
    spacer.style.height = `${FlameStrips.axisHeight + this.rows.length * FlameStrips.rowHeight}px`;
    this.element = Object.assign(element('div', 'sw-strips', spacer), { role: 'img', ariaLabel: 'What each thread did, over time' });
    /** @type {FlameRange | null} The range under a drag. */
    this.dragged = null;
    /** @type {FlameLink[]} The wake-ups that get arrows. */
    this.links = [];
    this.frameRequest = 0;
    this.resizes = new ResizeObserver(() => this.redraw());
    this.resizes.observe(this.element);
    this.element.addEventListener('scroll', () => this.redraw());
    this.listenToPointer();
  }

  destroy() {
    this.resizes.disconnect();
    cancelAnimationFrame(this.frameRequest);
  }

  /** The width of the names. */
  get gutter() {
    return Math.min(190, Math.round(this.element.clientWidth / 3));
  }

  get window() {
    return this.app.view.window ?? this.timeline.whole;
  }

  /** @param {number} x */
  timeAt(x) {
    const { from, to } = this.window;
    return from + (to - from) * Math.min(1, Math.max(0, (x - this.gutter) / (this.element.clientWidth - this.gutter)));
  }

  /** @param {number} y @returns {number | undefined} */
  threadAt(y) {
    return y < FlameStrips.axisHeight ? undefined : this.rows[Math.floor((y - FlameStrips.axisHeight + this.element.scrollTop) / FlameStrips.rowHeight)];
  }

  /** @param {MouseEvent} event */
  momentAt({ offsetX: x, offsetY: y }) {
    const thread = this.threadAt(y);
    if (thread === undefined || x < this.gutter) return null;
    return this.timeline.momentIn(this.timeline.tracks[thread], { from: this.timeAt(x - 2), to: this.timeAt(x + 2) });
  }

  listenToPointer() {
    const { canvas, app } = this;
    /** @type {number | null} */
    let pressed = null;
    canvas.addEventListener('pointerdown', (event) => {
      pressed = event.button === 0 ? event.offsetX : null;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener('pointermove', (event) => {
      if (pressed !== null && (this.dragged || Math.abs(event.offsetX - pressed) > 3)) {
        this.dragged = { from: this.timeAt(Math.min(pressed, event.offsetX)), to: this.timeAt(Math.max(pressed, event.offsetX)) };
        this.redraw();
      } else {
        const moment = this.momentAt(event);
        canvas.title = moment ? FlameWaits.summary(moment, app.view) : (this.timeline.tracks[this.threadAt(event.offsetY) ?? -1]?.name ?? '');
        canvas.style.cursor = event.offsetX < this.gutter ? 'pointer' : 'crosshair';
      }
    });
    for (const type of /** @type {const} */ (['pointerup', 'pointercancel'])) {
      canvas.addEventListener(type, (event) => {
        const { dragged } = this;
        const acts = type === 'pointerup' && pressed !== null;
        [pressed, this.dragged] = [null, null];
        this.redraw();
        if (acts && dragged) app.change({ during: dragged.to > dragged.from ? FlameTimeline.spellRange(dragged) : '', moment: '' });
        else if (acts) this.click(event);
      });
    }
  }

  /** @param {MouseEvent} event */
  click(event) {
    const { app } = this;
    const thread = this.threadAt(event.offsetY);
    if (event.offsetX >= this.gutter) {
      app.change(FlameWaits.choose(this.momentAt(event)));
    } else if (thread !== undefined) {
      const { tracks } = app.view;
      const kept = event.shiftKey || event.ctrlKey || event.metaKey ? [...tracks].filter((other) => other !== thread) : [];
      const goes = tracks.has(thread) && kept.length === tracks.size - 1;
      app.change({ tracks: (goes ? kept : [...kept, thread]).join(',') });
    }
  }

  /** @param {number} thread */
  reveal(thread) {
    const { element } = this;
    const top = this.rows.indexOf(thread) * FlameStrips.rowHeight;
    if (top < element.scrollTop || top > element.scrollTop + element.clientHeight - 2 * FlameStrips.axisHeight) element.scrollTop = top - element.clientHeight / 2;
  }

  redraw() {
    cancelAnimationFrame(this.frameRequest);
    this.frameRequest = requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { canvas, element, gutter, timeline, app: { view } } = this;
    const { rowHeight, axisHeight } = FlameStrips;
    const { clientWidth: width, clientHeight: height, scrollTop } = element;
    const pen = canvas.getContext('2d');
    if (!pen || width <= gutter) return;
    Object.assign(canvas, { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    const { color: ink, backgroundColor: paper, outlineColor: accent } = getComputedStyle(element);
    const { from, to } = this.window;
    /** @type {(time: number) => number} */
    const x = (time) => gutter + ((width - gutter) * (Math.min(to, Math.max(from, time)) - from)) / (to - from);
    /** @type {(thread: number) => number} */
    const top = (thread) => axisHeight + this.rows.indexOf(thread) * rowHeight - scrollTop;
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: `11px ${getComputedStyle(canvas).fontFamily}`, textBaseline: 'middle' });
    const letters = Math.floor((gutter - 6) / pen.measureText('m').width);
    for (const thread of this.rows.slice(Math.floor(scrollTop / rowHeight), Math.ceil((scrollTop + height) / rowHeight))) {
      const { name } = timeline.tracks[thread];
      const faint = view.tracks.size > 0 && !view.tracks.has(thread);
      Object.assign(pen, { globalAlpha: faint ? 0.45 : 1, fillStyle: view.tracks.has(thread) ? accent : ink });
      pen.fillText(name.length > letters ? `…${name.slice(1 - letters)}` : name, 0, top(thread) + rowHeight / 2);
      this.drawTrack(pen, timeline.tracks[thread], top(thread), width - gutter);
    }
    Object.assign(pen, { globalAlpha: 1, strokeStyle: ink, fillStyle: ink, lineWidth: 1.5 });
    const { moment } = view;
    if (moment) pen.strokeRect(x(moment.time) - 1, top(moment.thread) + 1, x(moment.end) - x(moment.time) + 2, rowHeight - 2);
    for (const { wait } of this.links) {
      if (!this.rows.includes(wait.waker) || wait.woken < from || wait.woken > to) continue;
      const [at, tail, head] = [x(wait.woken), top(wait.waker) + rowHeight / 2, top(wait.thread) + rowHeight / 2];
      const back = head - 7 * Math.sign(head - tail);
      pen.stroke(new Path2D(`M${at} ${tail}V${back}`));
      pen.fill(new Path2D(`M${at} ${head}L${at - 4} ${back}h8zM${at - 3} ${tail}a3 3 0 1 0 6 0a3 3 0 1 0 -6 0`));
    }
    pen.fillStyle = paper;
    pen.fillRect(0, 0, width, axisHeight);
    const range = this.dragged ?? view.during;
    if (range) {
      Object.assign(pen, { globalAlpha: 0.5 }).fillRect(gutter, axisHeight, Math.max(0, x(range.from) - gutter - 5), height);
      pen.fillRect(x(range.to) + 5, axisHeight, width, height);
      Object.assign(pen, { globalAlpha: 1, fillStyle: accent }).fillRect(x(range.from), axisHeight - 3, Math.max(1, x(range.to) - x(range.from)), 3);
    }
    this.drawAxis(Object.assign(pen, { fillStyle: ink, globalAlpha: 0.7 }), x, width - gutter);
  }

  /**
   * Each column of pixels shows the share of its time that went to each state, so that a burst of short waits does
   * not pass for a long one.
   * @param {CanvasRenderingContext2D} pen @param {FlameTrack} track @param {number} top @param {number} width
   */
  drawTrack(pen, track, top, width) {
    const { timeline, gutter, window: { from, to } } = this;
    const { marks } = this.app.view.context;
    const [scale, height, dark] = [width / (to - from), FlameStrips.rowHeight - 4, FlameTheme.isDark()];
    const { between, other, states } = FlameStrips;
    const shares = states.map(() => new Float32Array(width));
    const starts = [];
    /** @type {(state: number, start: number, end: number) => void} */
    const fill = (state, start, end) => {
      const [left, right] = [Math.max(0, (start - from) * scale), Math.min(width, (end - from) * scale)];
      for (let x = Math.floor(left); x < right && left < right; x++) shares[state][x] += Math.min(right, x + 1) - Math.max(left, x);
    };
    for (let i = Math.max(0, FlameTimeline.stretchAfter(track, from) - 1); track.from[i] < to; i++) {
      const { state, context } = timeline.activity(track.moments[i]);
      const woken = Math.max(track.from[i], track.to[i] - timeline.data.moments[4 * track.moments[i] + 2]);
      const shown = !marks || marks[context];
      fill(shown ? state : other, track.from[i], woken);
      fill(shown ? FlameTimeline.preempted : other, woken, track.to[i]);
      if (this.fillsGaps && i + 1 < track.from.length) fill(marks ? other : between, track.to[i], track.from[i + 1]);
      if (state === FlameTimeline.asleep && track.from[i] >= from && (track.to[i] - track.from[i]) * scale > 3) starts.push(track.from[i]);
    }
    const filled = new Float32Array(width);
    for (const state of [FlameTimeline.running, between, FlameTimeline.preempted, FlameTimeline.asleep, other]) {
      pen.fillStyle = states[state][dark ? 2 : 1];
      shares[state].forEach((share, x) => {
        if (share > 0) pen.fillRect(gutter + x, top + 2 + height * (1 - (filled[x] += share)), 1, height * share);
      });
    }
    // Neighbouring sleeps would look like one.
    for (const start of starts) pen.clearRect(gutter + Math.floor((start - from) * scale), top + 2, 1, height);
    pen.fillStyle = FlameStrips.states[FlameTimeline.hit][dark ? 2 : 1];
    let last = -1;
    for (const hit of track.hits) {
      const x = Math.min(width - 1, Math.floor((timeline.times[hit] - from) * scale));
      if (x <= last || timeline.times[hit] > to || (marks && !marks[timeline.activity(hit).context])) continue;
      pen.fillRect(gutter + (last = x), top + 1, 1, height / 2);
    }
  }

  /** @param {CanvasRenderingContext2D} pen @param {(time: number) => number} x @param {number} width */
  drawAxis(pen, x, width) {
    const { from, to } = this.window;
    const least = Math.max(1, ((to - from) * 110) / width);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
    for (let time = Math.ceil(from / step) * step, ticks = 0; time < to && ticks < 100; time += step, ticks++) {
      pen.fillRect(x(time), 2, 1, FlameStrips.axisHeight - 4);
      pen.fillText(`${(time / 1e9).toFixed(Math.max(0, 9 - Math.floor(Math.log10(step))))} s`, x(time) + 4, 8);
    }
  }
}
