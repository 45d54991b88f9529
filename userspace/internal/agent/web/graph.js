// The flame graph of a range, with its caption and its downloads. All three always speak of the same samples.

import { element, say } from "./elements.js";
import { Route } from "./route.js";
import { parseTimeRange } from "./view.js";

/** @typedef {import("./time.js").Zone} Zone */
/** @typedef {{data: FlameData, headers: Headers}} Answer */

const { dom, text } = Flamegraph;

export class Graph {
  /** @type {Route<FlameData>} */
  route = new Route("page/graph");
  /** @type {{app: ReturnType<typeof Flamegraph.mount>, answer: Answer, query: URLSearchParams, zone: Zone} | null} */
  #shown = null;
  #onChange;

  /** @param {(state: FlameState, step: boolean) => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** @param {URLSearchParams} query @param {Answer} answer @param {FlameState} state @param {Zone} zone */
  show(query, answer, state, zone) {
    let app = this.#shown?.app;
    app?.show(state, answer === this.#shown?.answer ? undefined : answer.data);
    app ??= Flamegraph.mount(element("graph"), answer.data, {
      state, untitled: true,
      onChange: (changed, step) => {
        this.#describe();
        this.#onChange(changed, step);
      },
    });
    this.#shown = { app, answer, query, zone };
    this.#describe();
  }

  /** Takes the graph away, so that it cannot pass for another. @param {string} why */
  clear(why) {
    this.#shown?.app.destroy();
    this.#shown = null;
    element("graph").replaceChildren(dom.element("p", "absent", why));
    this.#describe();
  }

  #describe() {
    const warning = this.#shown?.answer.headers.get("Stackweave-Warning");
    say("warning", warning ? `There is ${warning}.` : "");
    element("caption").replaceChildren(...this.#caption());
    for (const link of element("downloads").querySelectorAll("a")) {
      const address = this.#download(link.dataset.format ?? "");
      if (address) link.href = address;
      else link.removeAttribute("href");
    }
  }

  /** Gives the times that the answer really covers: the history has no finer steps. */
  #caption() {
    if (!this.#shown) return [];
    const { app: { view: { measure } }, answer: { data, headers }, zone } = this.#shown;
    const [timeRange, base] = (headers.get("Stackweave-Spans") ?? "").split(" ").map(parseTimeRange);
    if (!timeRange || data.duration === 0) return ["Nothing was recorded in this range."];
    const level = measure.seconds > 0 ? text.rate(measure.whole, measure) : text.quantity(measure.whole, measure.event);
    const unrecorded = timeRange.to - timeRange.from - data.duration / 1e6 > 1000 ? `, over the ${text.amount(data.duration, "nanoseconds")} that were recorded` : "";
    const parts = [dom.element("strong", "", level), `${measure.seconds > 0 ? " on average" : ""}, ${zone.range(timeRange)} ${zone.label(timeRange.to)}${unrecorded}.`];
    if (!data.difference) return parts;
    if (!base || data.baseDuration === 0) return [...parts, " Nothing was recorded in the baseline."];
    const measured = measure.baseWhole / measure.baseScale * measure.event.restated;
    const before = measure.seconds > 0 ? text.rate(measured * data.duration / data.baseDuration, measure) : text.quantity(measured, measure.event);
    return [...parts, " ", dom.element("span", "baseline-name", "Baseline"), " ", dom.element("strong", "", before), `, ${zone.range(base)}.`];
  }

  /** @param {string} format */
  #download(format) {
    if (!this.#shown || (format === "speedscope" && this.#shown.answer.data.difference)) return "";
    const { only, ignore, hideKernel } = this.#shown.app.filters();
    const parameters = new URLSearchParams(this.#shown.query);
    for (const [key, value] of Object.entries({ focus: only, ignore, hide_kernel: hideKernel, format, download: true })) {
      if (value) parameters.set(key, String(value));
    }
    return `api/v1/profile?${parameters}`;
  }
}
