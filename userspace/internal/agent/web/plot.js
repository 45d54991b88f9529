// Draws the chart: stacked bands by process, crashes above them, and the ranges that are marked.

import { day, hour, minute, second } from "./time.js";

/** @typedef {import("./time.js").TimeRange} TimeRange */
/** @typedef {import("./time.js").Zone} Zone */
/** @typedef {import("./chart.js").Data} Data */
/** @typedef {import("./chart.js").Step} Step */

const margin = { left: 50, right: 4, top: 18, bottom: 20 };
const colours = 9;
const tickSpacings = [
  second, 5 * second, 15 * second, 30 * second, minute, 2 * minute, 5 * minute, 10 * minute, 30 * minute,
  hour, 3 * hour, 6 * hour, 12 * hour, day,
];

export const amount = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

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
 * Returns a class for each band. A name picks its colour, so that it mostly keeps it as the ranking changes.
 * @param {string[]} processes
 */
export function bandClasses(processes) {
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
  const usual = Math.min(lengths[lengths.length >> 1], 10 * second);
  const peak = steps.reduce((peak, step) => (step.end - step.start < usual / 2 ? peak : Math.max(peak, sum(step.values))), 0) || 1;
  const power = 10 ** Math.floor(Math.log10(peak));
  return power * ([1, 1.5, 2, 2.5, 3, 4, 5, 6, 8].find((factor) => factor * power >= peak * 0.98) ?? 10);
}

/** One drawing of the chart, at the size that its element has. */
export class Plot {
  #overlay = shape("g", { "pointer-events": "none" });
  #element;
  #data;
  #width;
  #height;

  /** @param {SVGSVGElement} element @param {Data} data @param {Zone} zone */
  constructor(element, data, zone) {
    this.#element = element;
    this.#data = data;
    const { width, height } = element.getBoundingClientRect();
    this.#width = Math.max(1, width - margin.left - margin.right);
    this.#height = height - margin.top - margin.bottom;
    const top = ceiling(data.steps);
    element.replaceChildren(...this.#scale(top), ...this.#ticks(zone), ...this.#bands(top), ...this.#beginning(zone), ...this.#crashes(), this.#overlay);
  }

  /** @param {number} time */
  x(time) {
    const { from, to } = this.#data;
    return margin.left + Math.min(1, Math.max(0, (time - from) / (to - from))) * this.#width;
  }

  /** @param {PointerEvent} event */
  time(event) {
    const { from, to } = this.#data;
    const share = (event.clientX - this.#element.getBoundingClientRect().left - margin.left) / this.#width;
    return Math.round(from + Math.min(1, Math.max(0, share)) * (to - from));
  }

  /** @param {Record<string, TimeRange | null>} timeRanges By class. */
  mark(timeRanges) {
    this.#overlay.replaceChildren();
    for (const [className, timeRange] of Object.entries(timeRanges)) {
      if (timeRange && timeRange.to >= this.#data.from && timeRange.from <= this.#data.to) this.#overlay.append(this.#cover(className, timeRange));
    }
  }

  /** @param {string} className @param {TimeRange} timeRange */
  #cover(className, { from, to }) {
    return shape("rect", { class: className, x: this.x(from), width: Math.max(1, this.x(to) - this.x(from)), y: margin.top, height: this.#height });
  }

  /** Tells the time before the history from a time when nothing ran. @param {Zone} zone */
  *#beginning(zone) {
    const { from, begins } = this.#data;
    if (begins <= from) return;
    const x = this.x(begins), onLeft = x > margin.left + this.#width / 2;
    yield this.#cover("before", { from, to: begins });
    yield shape("line", { class: "begins", x1: x, x2: x, y1: margin.top, y2: margin.top + this.#height });
    const place = { id: "begins", x: x + (onLeft ? -6 : 6), y: margin.top + 12, "text-anchor": onLeft ? "end" : "start" };
    yield shape("text", place, `History begins ${zone.date(begins)} ${zone.clock(begins)}`);
  }

  /** @param {number} top */
  *#scale(top) {
    for (const share of [0, 0.5, 1]) {
      const y = margin.top + (1 - share) * this.#height;
      yield shape("line", { class: "grid", x1: margin.left, x2: margin.left + this.#width, y1: y, y2: y });
      yield shape("text", { x: margin.left - 6, y: y + 4, "text-anchor": "end" }, amount.format(share * top));
    }
    yield shape("text", { id: "unit", x: 0, y: 9 }, this.#data.unit);
    if (this.#data.processes.length === 0) {
      const middle = { x: margin.left + this.#width / 2, y: margin.top + this.#height / 2 - 8, "text-anchor": "middle" };
      yield shape("text", middle, "Nothing was recorded for this range, event and filter.");
    }
  }

  /** Ticks fall on round times of the zone's clock, also where that is put forward or back. @param {Zone} zone */
  *#ticks(zone) {
    const { from, to } = this.#data;
    const least = ((to - from) * 90) / this.#width;
    const spacing = tickSpacings.find((spacing) => spacing >= least) ?? Math.ceil(least / day) * day;
    const y = margin.top + this.#height;
    for (let shown = Math.ceil((from + zone.offset(from)) / spacing) * spacing; shown < to + zone.offset(to); shown += spacing) {
      const time = zone.when(shown), x = this.x(time);
      if (time < from || x > margin.left + this.#width - 20 || time + zone.offset(time) !== shown) continue;
      yield shape("line", { class: "grid", x1: x, x2: x, y1: y, y2: y + 4 });
      yield shape("text", { x, y: y + 15, "text-anchor": "middle" }, shown % day === 0 ? zone.date(time) : zone.clock(time, spacing < minute));
    }
  }

  /** @param {number} top */
  *#bands(top) {
    const y = (/** @type {number} */ value) => (margin.top + (1 - Math.min(1, value / top)) * this.#height).toFixed(1);
    for (const [band, className] of bandClasses(this.#data.processes).entries()) {
      const bars = this.#data.steps.filter((step) => step.values[band] > 0).map((step) => {
        const below = sum(step.values.slice(0, band));
        const left = this.x(step.start).toFixed(1), right = this.x(step.end).toFixed(1);
        return `M${left} ${y(below)}H${right}V${y(below + step.values[band])}H${left}z`;
      });
      yield shape("path", { class: `band ${className}`, d: bars.join("") });
    }
  }

  *#crashes() {
    for (const [index, { start, end, crashes }] of this.#data.steps.entries()) {
      if (crashes) yield shape("path", { class: "crash", "data-step": index, d: `M${this.x((start + end) / 2) - 5} ${margin.top - 12}h10l-5 10z` });
    }
  }
}
