// The list of the crashes in a range.

import { element, find } from "./elements.js";
import { countCrashes, crashesIn, timeRangeOf } from "./chart.js";

/** @typedef {import("./time.js").TimeRange} TimeRange */

/**
 * @typedef {object} Crash
 * @property {number} time
 * @property {string} process
 * @property {number} pid
 * @property {string} signal
 * @property {string[]} frames The innermost, leaf first.
 */

const { dom } = Flamegraph;

export class CrashList {
  #panel = find("crashes", HTMLDetailsElement);
  #onChoose;

  /** @param {(timeRange: TimeRange, process: string) => void} onChoose Given the step that holds a crash. */
  constructor(onChoose) {
    this.#onChoose = onChoose;
  }

  open() {
    this.#panel.open = true;
  }

  /** @param {import("./chart.js").Data | null} data @param {TimeRange | null} range @param {import("./time.js").Zone} zone */
  show(data, range, zone) {
    const steps = data?.steps.filter((step) => range && step.end > range.from && step.start < range.to) ?? [];
    const crashes = data?.crashes.filter(({ time }) => range && range.from <= time && time <= range.to) ?? [];
    const count = Math.max(crashesIn(steps), crashes.length);
    dom.keepFocus(this.#panel, find("chart", SVGSVGElement), () => {
      this.#panel.hidden = count === 0;
      element("crash-count").textContent = `${countCrashes(count)} in this range`;
      element("crash-zone").textContent = `Time (${zone.label(range?.to ?? 0)})`;
      element("crash-rest").textContent = count > crashes.length ? `Not listed: ${countCrashes(count - crashes.length)}. The crash event has the stacks.` : "";
      element("crash-rows").replaceChildren(...crashes.map(({ time, process, pid, signal, frames }) => {
        const timeRange = timeRangeOf(steps.filter((step) => step.crashes && step.end >= time).slice(0, 1)) ?? range;
        const link = dom.button("", zone.exact(time), "Show its stack", () => timeRange && this.#onChoose(timeRange, process));
        link.dataset.key = `${time} ${pid}`;
        return dom.element("tr", "", ...[link, process, String(pid), signal, frames.join(" ← ")].map((cell) => dom.element("td", "", cell)));
      }));
    });
  }
}
