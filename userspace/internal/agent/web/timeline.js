// The timeline: stacked bands by process, crashes above them, and the ranges that the user drags.

import { formatClock, formatDay, formatSpan } from "./view.js";

/** @typedef {import("./view.js").Span} Span */

/**
 * @typedef {object} Step One stored profile.
 * @property {number} start
 * @property {number} end
 * @property {number[]} values A rate for each of the processes, and then one for all others.
 * @property {Record<string, number>} [crashes] By process.
 */

/**
 * @typedef {object} Data
 * @property {string} node
 * @property {number} from
 * @property {number} to
 * @property {string[]} events
 * @property {string} unit
 * @property {string[]} processes The busiest.
 * @property {Step[]} steps
 * @property {Record<string, string[]>} labels The values that occur.
 */

/**
 * @typedef {object} Actions
 * @property {() => boolean} comparing Whether the next drag is for the baseline.
 * @property {(span: Span, baseline: boolean) => void} select
 * @property {(span: Span) => void} showCrashes
 * @property {(process: string) => void} filter
 */

const margin = { left: 50, right: 4, top: 18, bottom: 20 };
const colours = 9;
const second = 1000, minute = 60 * second, hour = 60 * minute, day = 24 * hour;
const tickSpacings = [
  second, 5 * second, 15 * second, 30 * second, minute, 2 * minute, 5 * minute, 10 * minute, 30 * minute,
  hour, 3 * hour, 6 * hour, 12 * hour, day,
];
const amount = new Intl.NumberFormat([], { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @param {Step} step */
const spanOf = (step) => ({ from: step.start, to: step.end });

/**
 * @param {string} name
 * @param {Record<string, string | number>} attributes
 */
function shape(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  element.textContent = text;
  return element;
}

/**
 * @template {"div" | "button"} Name
 * @param {Name} name
 * @param {string} className
 * @param {string} textContent
 */
const box = (name, className, textContent) => Object.assign(document.createElement(name), { className, textContent });

/**
 * Returns a class for each band. A name picks its colour, so that it mostly keeps it as the ranking changes.
 * @param {string[]} processes
 */
function colour(processes) {
  const taken = new Set();
  const classes = processes.map((name) => {
    let slot = [...name].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 65521, 0);
    while (taken.size < colours && taken.has(slot % colours)) slot++;
    taken.add(slot % colours);
    return `colour-${slot % colours}`;
  });
  return [...classes, "colour-rest"];
}

/**
 * Returns a round height for the chart. A sliver of a step holds too few samples to set it.
 * @param {Step[]} steps
 */
function ceiling(steps) {
  const lengths = steps.map((step) => step.end - step.start).sort((a, b) => a - b);
  const usual = lengths[lengths.length >> 1];
  const peak = steps.reduce((peak, step) => (step.end - step.start < usual / 2 ? peak : Math.max(peak, sum(step.values))), 0) || 1;
  const power = 10 ** Math.floor(Math.log10(peak));
  return power * ([1, 1.5, 2, 2.5, 3, 4, 5, 6, 8].find((factor) => factor * power >= peak * 0.98) ?? 10);
}

export class Timeline {
  /** @type {Data} */
  data = { node: "", from: 0, to: 1, events: [], unit: "", processes: [], steps: [], labels: {} };
  /** @type {{selection: Span | null, baseline: Span | null}} */
  #spans = { selection: null, baseline: null };
  /** @type {{anchor: number, baseline: boolean} | null} */
  #drag = null;
  /** @type {string[]} */
  #classes = [];
  #overlay = shape("g", { "pointer-events": "none" });
  #width = 1;
  #height = 1;
  #chart;
  #tip;
  #legend;
  #actions;

  /**
   * @param {SVGSVGElement} chart
   * @param {HTMLElement} tip
   * @param {HTMLElement} legend
   * @param {Actions} actions
   */
  constructor(chart, tip, legend, actions) {
    this.#chart = chart;
    this.#tip = tip;
    this.#legend = legend;
    this.#actions = actions;
    chart.addEventListener("pointerdown", (event) => this.#press(event));
    chart.addEventListener("pointermove", (event) => this.#move(event));
    chart.addEventListener("pointerup", (event) => this.#release(event));
    chart.addEventListener("lostpointercapture", () => this.#endDrag());
    chart.addEventListener("pointerleave", () => (tip.hidden = true));
    chart.addEventListener("keydown", (event) => this.#key(event));
    new ResizeObserver(() => this.#draw()).observe(chart);
  }

  get dragging() {
    return this.#drag !== null;
  }

  /** @param {Data} data */
  show(data) {
    this.data = data;
    this.#classes = colour(data.processes);
    this.#drawLegend();
    this.#draw();
  }

  /**
   * @param {Span | null} selection
   * @param {Span | null} baseline
   */
  mark(selection, baseline) {
    this.#spans = { selection, baseline };
    this.#drawSpans(this.#spans);
  }

  /** @param {number} time */
  #x(time) {
    const share = Math.min(1, Math.max(0, (time - this.data.from) / (this.data.to - this.data.from)));
    return margin.left + share * this.#width;
  }

  /** @param {PointerEvent} event */
  #time(event) {
    const share = (event.clientX - this.#chart.getBoundingClientRect().left - margin.left) / this.#width;
    return Math.round(this.data.from + Math.min(1, Math.max(0, share)) * (this.data.to - this.data.from));
  }

  #draw() {
    this.#width = Math.max(1, this.#chart.clientWidth - margin.left - margin.right);
    this.#height = this.#chart.clientHeight - margin.top - margin.bottom;
    const top = ceiling(this.data.steps);
    this.#chart.replaceChildren(...this.#scale(top), ...this.#ticks(), ...this.#bands(top), ...this.#crashes(), this.#overlay);
    this.#drawSpans(this.#spans);
  }

  /** @param {number} top */
  *#scale(top) {
    for (const share of [0, 0.5, 1]) {
      const y = margin.top + (1 - share) * this.#height;
      yield shape("line", { class: "grid", x1: margin.left, x2: margin.left + this.#width, y1: y, y2: y });
      yield shape("text", { x: margin.left - 6, y: y + 4, "text-anchor": "end" }, amount.format(share * top));
    }
    yield shape("text", { x: 0, y: 9 }, this.data.unit);
    if (this.data.node && this.data.processes.length === 0) {
      const middle = { x: margin.left + this.#width / 2, y: margin.top + this.#height / 4 + 4, "text-anchor": "middle" };
      yield shape("text", middle, "Nothing was recorded for this range, event and filter.");
    }
  }

  *#ticks() {
    const { from, to } = this.data;
    const least = ((to - from) * 90) / this.#width;
    const spacing = tickSpacings.find((spacing) => spacing >= least) ?? Math.ceil(least / day) * day;
    const zone = new Date(from).getTimezoneOffset() * minute;
    for (let time = Math.ceil((from - zone) / spacing) * spacing + zone; time < to; time += spacing) {
      const x = this.#x(time), y = margin.top + this.#height;
      if (x > margin.left + this.#width - 20) break;
      yield shape("line", { class: "grid", x1: x, x2: x, y1: y, y2: y + 4 });
      const text = (time - zone) % day === 0 ? formatDay(time) : formatClock(time, spacing < minute);
      yield shape("text", { x, y: y + 15, "text-anchor": "middle" }, text);
    }
  }

  /** @param {number} top */
  *#bands(top) {
    const y = (/** @type {number} */ value) => (margin.top + (1 - Math.min(1, value / top)) * this.#height).toFixed(1);
    for (const [band, className] of this.#classes.entries()) {
      const bars = this.data.steps.filter((step) => step.values[band] > 0).map((step) => {
        const below = sum(step.values.slice(0, band));
        const left = this.#x(step.start).toFixed(1), right = this.#x(step.end).toFixed(1);
        return `M${left} ${y(below)}H${right}V${y(below + step.values[band])}H${left}z`;
      });
      yield shape("path", { class: `band ${className}`, d: bars.join("") });
    }
  }

  *#crashes() {
    for (const step of this.data.steps.filter((step) => step.crashes)) {
      const marker = shape("path", { class: "crash", d: `M${this.#x((step.start + step.end) / 2) - 5} ${margin.top - 12}h10l-5 10z` });
      marker.addEventListener("pointerdown", (event) => event.stopPropagation());
      marker.addEventListener("pointermove", (event) => {
        event.stopPropagation();
        this.#describe(step);
      });
      marker.addEventListener("click", () => this.#actions.showCrashes(spanOf(step)));
      yield marker;
    }
  }

  /** @param {Record<string, Span | null>} spans */
  #drawSpans(spans) {
    this.#overlay.replaceChildren();
    for (const [className, span] of Object.entries(spans)) {
      if (!span || span.to < this.data.from || span.from > this.data.to) continue;
      const x = this.#x(span.from), width = Math.max(1, this.#x(span.to) - x);
      this.#overlay.append(shape("rect", { class: className, x, width, y: margin.top, height: this.#height }));
    }
  }

  #drawLegend() {
    const keys = this.data.processes.map((process, band) => {
      const key = box("button", `key ${this.#classes[band]}`, process);
      key.title = "Show only this process";
      key.addEventListener("click", () => this.#actions.filter(process));
      return key;
    });
    if (this.data.steps.some((step) => step.values[this.data.processes.length] > 0)) {
      keys.push(Object.assign(box("button", "key colour-rest", "others"), { disabled: true }));
    }
    const crashes = sum(this.data.steps.flatMap((step) => Object.values(step.crashes ?? {})));
    if (crashes > 0) {
      const key = box("button", "key crash", crashes === 1 ? "1 crash" : `${crashes} crashes`);
      key.addEventListener("click", () => this.#actions.showCrashes({ from: this.data.from, to: this.data.to }));
      keys.push(key);
    }
    this.#legend.replaceChildren(...keys);
  }

  /** @param {Step | undefined} step */
  #describe(step) {
    this.#tip.hidden = !step;
    if (!step) return;
    const rows = step.values.flatMap((value, band) => {
      const name = this.data.processes[band] ?? "others";
      return value > 0 ? [box("div", `key ${this.#classes[band]}`, `${name}  ${amount.format(value)} ${this.data.unit}`)] : [];
    });
    const crashes = Object.entries(step.crashes ?? {}).map(([process, count]) =>
      box("div", "key crash", count === 1 ? `${process} crashed` : `${process} crashed ${count} times`));
    this.#tip.replaceChildren(box("div", "", formatSpan(spanOf(step))), ...crashes, ...rows.reverse());
    const onLeft = this.#x(step.start) > this.#width / 2;
    this.#tip.style.left = `${onLeft ? this.#x(step.start) - this.#tip.offsetWidth : this.#x(step.end) + 24}px`;
  }

  /**
   * Widens a range to whole steps, which are what the history can give.
   * @param {number} a
   * @param {number} b
   */
  #snap(a, b) {
    const steps = this.data.steps.filter((step) => step.end > Math.min(a, b) && step.start <= Math.max(a, b));
    return steps.length > 0 ? { from: steps[0].start, to: steps[steps.length - 1].end } : null;
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (event.button !== 0) return;
    this.#chart.setPointerCapture(event.pointerId);
    this.#drag = { anchor: this.#time(event), baseline: event.shiftKey || this.#actions.comparing() };
    this.#move(event);
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const time = this.#time(event);
    if (this.#drag) {
      this.#tip.hidden = true;
      this.#drawSpans({ ...this.#spans, [this.#drag.baseline ? "baseline" : "selection"]: this.#snap(this.#drag.anchor, time) });
    } else {
      this.#describe(this.data.steps.find((step) => step.start <= time && time < step.end));
    }
  }

  /** @param {PointerEvent} event */
  #release(event) {
    const drag = this.#drag, span = drag && this.#snap(drag.anchor, this.#time(event));
    this.#endDrag();
    if (span) this.#actions.select(span, drag.baseline);
  }

  #endDrag() {
    this.#drag = null;
    this.#drawSpans(this.#spans);
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const { steps } = this.data, by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!by || steps.length === 0) return;
    event.preventDefault();
    const { selection } = this.#spans, baseline = this.#actions.comparing();
    const inside = steps.filter((step) => selection && step.end > selection.from && step.start < selection.to);
    let first = steps.length - 1, last = first;
    if (inside.length > 0) {
      first = steps.indexOf(inside[0]) + (event.shiftKey ? 0 : by);
      last = steps.indexOf(inside[inside.length - 1]) + by;
    }
    if (first <= last && steps[first] && steps[last]) {
      this.#actions.select({ from: steps[first].start, to: steps[last].end }, baseline);
    }
  }
}
