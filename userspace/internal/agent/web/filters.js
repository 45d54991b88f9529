// The filters by label: those in force, and the form that adds one.

import { element, input, offer, onSubmit, select } from "./elements.js";
import { Route } from "./route.js";
import { matcher, query, withoutValueOf } from "./view.js";

/** @typedef {import("./time.js").TimeRange} TimeRange */

const { dom } = Flamegraph;

export class Filters {
  /** @type {Route<{labels: Record<string, string[]>}>} */
  #route = new Route("api/v1/labels");
  /** @type {string[]} */
  #labels = [];
  /** @type {{range: TimeRange, event: string, labels: string[]} | null} What the flame graph shows. */
  #scope = null;
  #name = select("label-name");
  #value = input("label-value");
  #onChange;

  /** @param {(labels: string[]) => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    offer(this.#name, ["comm"]);
    this.#name.addEventListener("change", () => this.#offer());
    onSubmit("filter", () => {
      const value = this.#value.value;
      this.#value.value = "";
      this.add(this.#name.value, select("label-operator").value, value);
    });
  }

  /** @param {string} name @param {string} operator @param {string} value */
  add(name, operator, value) {
    const labels = this.with(name, operator, value);
    if (String(labels) !== String(this.#labels)) this.#onChange(labels);
  }

  /** Returns the filters with one more. @param {string} name @param {string} operator @param {string} value */
  with(name, operator, value) {
    const label = matcher(name, operator, value);
    if (this.#labels.includes(label) || label === "comm=") return this.#labels;
    return [...(operator === "=" ? withoutValueOf(this.#labels, name) : this.#labels), label];
  }

  /** @param {string[]} labels */
  show(labels) {
    this.#labels = labels;
    dom.keepFocus(element("filters"), this.#value, () => element("filters").replaceChildren(...labels.map((label) => {
      const chip = dom.button("", label, `Remove the filter ${label}`, () => this.#onChange(labels.filter((other) => other !== label)));
      chip.dataset.key = label;
      return chip;
    })));
  }

  /** Offers only what has samples in the flame graph's range and event, beside its filters. @param {TimeRange} range @param {string} event @param {string[]} labels */
  offerFor(range, event, labels) {
    this.#scope = { range, event, labels };
    return this.#offer();
  }

  async #offer() {
    if (!this.#scope) return;
    const { range, event, labels } = this.#scope, name = this.#name.value;
    // If this fails, so does the graph, which says why.
    const answer = await this.#route.get(query(range, event, withoutValueOf(labels, name))).catch(() => null);
    if (!answer || name !== this.#name.value) return;
    const found = new Map(Object.entries(answer.data.labels));
    offer(this.#name, [...new Set(["comm", ...found.keys(), name])]);
    offer(element("label-values"), found.get(name) ?? []);
  }
}
