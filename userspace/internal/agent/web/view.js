// The view is all that the page shows, and lives in the address so that a link restores it.

/** @typedef {{from: number, to: number}} Span Unix times in milliseconds. */

/**
 * @typedef {object} View
 * @property {string} from The timeline's start, as the API takes it.
 * @property {string} to
 * @property {string} event
 * @property {string[]} labels
 * @property {Span | null} selection The flame graph's range, if not the whole timeline.
 * @property {Span | null} baseline The range that it is compared with.
 * @property {Record<string, string>} graph The flame graph's own state.
 */

const graphKeys = ["view", "search", "zoom", "focus", "scale"];

/** @param {string | null} text */
function parseSpan(text) {
  const match = /^(\d{1,14})-(\d{1,14})$/.exec(text ?? "");
  return match && { from: Number(match[1]), to: Number(match[2]) };
}

/**
 * @param {string} hash
 * @returns {View}
 */
export function parseView(hash) {
  const parameters = new URLSearchParams(hash.slice(1));
  return {
    from: parameters.get("from") ?? "-15m",
    to: parameters.get("to") ?? "now",
    event: parameters.get("event") ?? "cpu-clock",
    labels: parameters.getAll("label"),
    selection: parseSpan(parameters.get("selection")),
    baseline: parseSpan(parameters.get("baseline")),
    graph: Object.fromEntries([...parameters].filter(([key]) => graphKeys.includes(key))),
  };
}

/** @param {View} view */
export function timelineQuery(view) {
  const parameters = new URLSearchParams({ from: view.from, to: view.to, event: view.event });
  for (const label of view.labels) parameters.append("label", label);
  return parameters;
}

/** @param {View} view */
export function profileQuery(view) {
  const parameters = timelineQuery(view);
  for (const [prefix, span] of Object.entries({ "": view.selection, base_: view.baseline })) {
    if (!span) continue;
    parameters.set(`${prefix}from`, String(span.from));
    parameters.set(`${prefix}to`, String(span.to));
  }
  return parameters;
}

/** @param {View} view */
export function formatView(view) {
  const parameters = timelineQuery(view);
  for (const [key, span] of Object.entries({ selection: view.selection, baseline: view.baseline })) {
    if (span) parameters.set(key, `${span.from}-${span.to}`);
  }
  for (const key of graphKeys) {
    if (view.graph[key]) parameters.set(key, view.graph[key]);
  }
  return `#${parameters}`;
}

/** @param {number} time */
export function formatDay(time) {
  return new Date(time).toLocaleDateString([], { month: "short", day: "numeric" });
}

/**
 * @param {number} time
 * @param {boolean} seconds
 */
export function formatClock(time, seconds) {
  return new Date(time).toLocaleTimeString([], { timeStyle: seconds ? "medium" : "short", hourCycle: "h23" });
}

/** @param {Span} span */
export function formatSpan({ from, to }) {
  const otherDay = formatDay(to) === formatDay(from) ? "" : `${formatDay(to)} `;
  return `${formatDay(from)} ${formatClock(from, true)} – ${otherDay}${formatClock(to, true)}`;
}
