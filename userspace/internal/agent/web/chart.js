// The chart: its legend, its tooltip, and the choice of ranges by pointer and by key.

import { amount, bandClasses, Plot, sum } from "./plot.js";
import { element, find } from "./elements.js";

/** @typedef {import("./time.js").TimeRange} TimeRange */
/** @typedef {import("./time.js").Zone} Zone */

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
 * @property {number} now By the agent's clock.
 * @property {number} begins The start of the history.
 * @property {number} ends The end of the last finished interval. What lies before it will not grow.
 * @property {string[]} events
 * @property {string} unit
 * @property {string} own The agent's process name, if the event is one that counts its idle threads.
 * @property {boolean} ownHidden
 * @property {string[]} processes The busiest.
 * @property {Step[]} steps
 * @property {import("./crashes.js").Crash[]} crashes Newest first.
 */

/**
 * @typedef {object} Actions
 * @property {() => boolean} comparing Whether the next drag is for the baseline.
 * @property {(timeRange: TimeRange, baseline: boolean, nudged: boolean) => void} select A nudge moves a selection by one step.
 * @property {() => void} clear
 * @property {(timeRange: TimeRange) => void} showCrashes
 * @property {(process: string) => void} filter
 */

const { dom, text } = Flamegraph;

/** Returns the range of a run of steps. @param {Step[]} steps */
export const timeRangeOf = (steps) => (steps.length > 0 ? { from: steps[0].start, to: steps[steps.length - 1].end } : null);

/** @param {Step[]} steps */
export const crashesIn = (steps) => sum(steps.flatMap((step) => Object.values(step.crashes ?? {})));

/** @param {number} count */
export const countCrashes = (count) => (count === 1 ? "1 crash" : `${count.toLocaleString("en")} crashes`);

export class Chart {
  /** @type {{data: Data, zone: Zone, plot: Plot} | null} */
  #shown = null;
  /** @type {{selection: TimeRange | null, baseline: TimeRange | null}} */
  #timeRanges = { selection: null, baseline: null };
  /** @type {{anchor: number, baseline: boolean} | null} */
  #drag = null;
  #element = find("chart", SVGSVGElement);
  #tip = element("tip");
  #actions;

  /** @param {Actions} actions */
  constructor(actions) {
    const svg = this.#element;
    this.#actions = actions;
    svg.addEventListener("pointerdown", (event) => this.#press(event));
    svg.addEventListener("pointermove", (event) => this.#move(event));
    svg.addEventListener("pointerup", (event) => this.#release(event));
    svg.addEventListener("lostpointercapture", () => this.#endDrag());
    svg.addEventListener("pointerleave", () => (this.#tip.hidden = true));
    svg.addEventListener("keydown", (event) => this.#key(event));
    new ResizeObserver(() => this.#shown && this.#draw(this.#shown.data, this.#shown.zone)).observe(element("timeline"));
  }

  /** @param {Data | null} data @param {Zone} zone */
  show(data, zone) {
    if (data === this.#shown?.data && zone.name === this.#shown.zone.name) return;
    this.#shown = null;
    this.#element.replaceChildren();
    dom.keepFocus(element("legend"), this.#element, () => element("legend").replaceChildren(...(data ? this.#keys(data) : [])));
    if (data) this.#draw(data, zone);
  }

  /** @param {TimeRange | null} selection @param {TimeRange | null} baseline */
  mark(selection, baseline) {
    this.#timeRanges = { selection, baseline };
    this.#shown?.plot.mark(this.#timeRanges);
  }

  /** @param {Data} data @param {Zone} zone */
  #draw(data, zone) {
    this.#shown = { data, zone, plot: new Plot(this.#element, data, zone) };
    this.#shown.plot.mark(this.#timeRanges);
  }

  /** @param {Data} data */
  #keys({ processes, steps }) {
    const classes = bandClasses(processes), whole = timeRangeOf(steps), crashes = crashesIn(steps);
    const keys = processes.map((process, band) =>
      dom.button(`key ${classes[band]}`, process, "Show only this process", () => this.#actions.filter(process)));
    if (steps.some((step) => step.values[processes.length] > 0)) {
      keys.push(Object.assign(dom.element("button", "key colour-rest", "others"), { disabled: true }));
    }
    if (whole && crashes > 0) keys.push(dom.button("key crash", countCrashes(crashes), "Show the crashes", () => this.#actions.showCrashes(whole)));
    for (const key of keys) key.dataset.key = key.textContent ?? "";
    return keys;
  }

  /** @param {Step | undefined} step */
  #describe(step) {
    this.#tip.hidden = !step;
    if (!step || !this.#shown) return;
    const { data, zone, plot } = this.#shown, classes = bandClasses(data.processes);
    const rows = step.values.flatMap((value, band) => {
      const name = data.processes[band] ?? "others";
      return value > 0 ? [dom.element("div", `key ${classes[band]}`, `${name}  ${text.counted(amount.format(value), data.unit)}`)] : [];
    });
    const crashes = Object.entries(step.crashes ?? {}).map(([process, count]) =>
      dom.element("div", "key crash", count === 1 ? `${process} crashed` : `${process} crashed ${count} times`));
    this.#tip.replaceChildren(dom.element("div", "", zone.range({ from: step.start, to: step.end })), ...crashes, ...rows.reverse());
    const onLeft = plot.x(step.start) > plot.x(data.to) / 2, room = element("timeline").clientWidth - this.#tip.offsetWidth;
    this.#tip.style.left = `${Math.max(0, Math.min(room, onLeft ? plot.x(step.start) - this.#tip.offsetWidth : plot.x(step.end) + 24))}px`;
  }

  /** Widens a range to whole steps, which are what the history can give. @param {number} a @param {number} b */
  #snap(a, b) {
    return timeRangeOf(this.#shown?.data.steps.filter((step) => step.end > Math.min(a, b) && step.start <= Math.max(a, b)) ?? []);
  }

  /** Returns the step whose crash mark an event is on. @param {PointerEvent} event */
  #crashAt({ target }) {
    return target instanceof SVGElement && target.dataset.step ? this.#shown?.data.steps[Number(target.dataset.step)] : undefined;
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (event.button !== 0 || !this.#shown) return;
    const crashed = this.#crashAt(event);
    if (crashed) return this.#actions.showCrashes({ from: crashed.start, to: crashed.end });
    this.#element.setPointerCapture(event.pointerId);
    this.#drag = { anchor: this.#shown.plot.time(event), baseline: event.shiftKey || this.#actions.comparing() };
    this.#move(event);
  }

  /** @param {PointerEvent} event */
  #move(event) {
    if (!this.#shown) return;
    const { data, plot } = this.#shown, time = plot.time(event);
    if (this.#drag) {
      this.#tip.hidden = true;
      plot.mark({ ...this.#timeRanges, [this.#drag.baseline ? "baseline" : "selection"]: this.#snap(this.#drag.anchor, time) });
    } else {
      this.#describe(this.#crashAt(event) ?? data.steps.find((step) => step.start <= time && time < step.end));
    }
  }

  /** @param {PointerEvent} event */
  #release(event) {
    const drag = this.#drag, timeRange = drag && this.#shown && this.#snap(drag.anchor, this.#shown.plot.time(event));
    this.#endDrag();
    if (timeRange) this.#actions.select(timeRange, drag.baseline, false);
  }

  #endDrag() {
    this.#drag = null;
    this.#shown?.plot.mark(this.#timeRanges);
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const steps = this.#shown?.data.steps ?? [], by = { ArrowLeft: -1, ArrowRight: 1, Escape: 0 }[event.key];
    if (by === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (by === 0) return this.#actions.clear();
    const { selection } = this.#timeRanges;
    const inside = steps.filter((step) => selection && step.end > selection.from && step.start < selection.to);
    let first = steps.length - 1, last = first;
    if (inside.length > 0) {
      first = steps.indexOf(inside[0]) + (event.shiftKey ? 0 : by);
      last = steps.indexOf(inside[inside.length - 1]) + by;
    }
    if (first <= last && steps[first] && steps[last]) {
      this.#actions.select({ from: steps[first].start, to: steps[last].end }, this.#actions.comparing(), inside.length > 0);
    }
  }
}
