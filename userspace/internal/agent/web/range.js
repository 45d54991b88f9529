// A range that can be read and typed exactly.

import { element, input, onSubmit } from "./elements.js";

/** @typedef {import("./time.js").TimeRange} TimeRange */
/** @typedef {import("./time.js").Zone} Zone */

const advice = "Type a time as 2026-01-31 14:05:00, 14:05, -2h or now.";

export class RangeForm {
  /** @type {{timeRange: TimeRange, zone: Zone} | null} */
  #shown = null;
  #form;
  #fields;

  /**
   * @param {string} id Of the form. Its fields have -from and -to after it.
   * @param {() => number} now @param {(timeRange: TimeRange) => void} onTimeRange @param {(problem: string) => void} onProblem
   */
  constructor(id, now, onTimeRange, onProblem) {
    this.#form = element(id);
    this.#fields = { from: input(`${id}-from`), to: input(`${id}-to`) };
    onSubmit(id, () => {
      const timeRange = this.#read(now());
      const problem = Number.isNaN(timeRange.from + timeRange.to) ? advice : timeRange.from < timeRange.to ? "" : "A range must begin before it ends.";
      onProblem(problem);
      if (problem) return;
      this.reset();
      onTimeRange(timeRange);
    });
  }

  /** What the user is typing stays, until reset(). @param {TimeRange | null} timeRange @param {Zone} zone */
  show(timeRange, zone) {
    if (!timeRange || (this.#shown && Object.values(this.#fields).some((field) => field.value !== field.dataset.shown))) return;
    this.#shown = { timeRange, zone };
    for (const key of /** @type {const} */ (["from", "to"])) {
      const field = this.#fields[key], text = zone.exact(timeRange[key]).slice(0, 19);
      if (field.value !== text) field.value = text;
      field.dataset.shown = text;
    }
  }

  /** Lets the next show() replace what has been typed. */
  reset() {
    for (const field of Object.values(this.#fields)) field.dataset.shown = field.value;
  }

  /** Whether the user is at work in it, so that it should not move on by itself. */
  get inUse() {
    return this.#form.contains(document.activeElement);
  }

  /** A field that was left alone keeps the milliseconds that it does not show. @param {number} now */
  #read(now) {
    const [from, to] = /** @type {const} */ (["from", "to"]).map((key) => {
      if (!this.#shown) return NaN;
      const field = this.#fields[key], { timeRange, zone } = this.#shown;
      const time = field.value === zone.exact(timeRange[key]).slice(0, 19) ? timeRange[key] : zone.parse(field.value, now, timeRange[key]);
      field.ariaInvalid = String(Number.isNaN(time));
      return time;
    });
    return { from, to };
  }
}
