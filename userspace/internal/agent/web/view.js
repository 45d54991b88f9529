// The view is all that the page shows, and lives in the address so that a link restores it.

/** @typedef {import("./time.js").TimeRange} TimeRange */

/**
 * @typedef {object} View
 * @property {string} from The chart's start, as the API takes it.
 * @property {string} to
 * @property {string} live What `from` was before a selection stopped the chart, or empty.
 * @property {string} event
 * @property {string[]} labels
 * @property {string} by "thread" to keep threads apart.
 * @property {string} own "show" for the agent's own threads in an event that leaves them out.
 * @property {string} zone The time zone, or empty for the browser's.
 * @property {TimeRange | null} selection The flame graph's range, if not the whole chart.
 * @property {TimeRange | null} baseline The range that it is compared with.
 * @property {FlameState} graph The flame graph's own state.
 */

const graphKeys = Flamegraph.keys.filter((key) => key !== "event");
const optionalKeys = /** @type {const} */ (["live", "by", "own", "zone"]);

/** @param {string | null} text */
export function parseTimeRange(text) {
  const match = /^(\d{1,14})-(\d{1,14})$/.exec(text ?? "");
  return match && { from: Number(match[1]), to: Number(match[2]) };
}

/**
 * @param {string} hash
 * @returns {View}
 */
export function parseView(hash) {
  const parameters = new URLSearchParams(hash.slice(1));
  const [live, by, own, zone] = optionalKeys.map((key) => parameters.get(key) ?? "");
  return {
    from: parameters.get("from") ?? "-15m",
    to: parameters.get("to") ?? "now",
    event: parameters.get("event") ?? "cpu-clock",
    labels: parameters.getAll("label"),
    live, by, own, zone,
    selection: parseTimeRange(parameters.get("selection")),
    baseline: parseTimeRange(parameters.get("baseline")),
    graph: Object.fromEntries(graphKeys.map((key) => [key, parameters.get(key)]).filter(([, value]) => value)),
  };
}

/**
 * Returns the parameters that every route takes.
 * @param {{from: string | number, to: string | number}} range @param {string} event @param {string[]} labels
 */
export function query({ from, to }, event, labels) {
  return new URLSearchParams([["from", String(from)], ["to", String(to)], ["event", event], ...labels.map((label) => ["label", label])]);
}

/** @param {View} view */
export function formatView(view) {
  const parameters = query(view, view.event, view.labels);
  const timeRanges = Object.entries({ selection: view.selection, baseline: view.baseline }).map(([key, timeRange]) => [key, timeRange && `${timeRange.from}-${timeRange.to}`]);
  for (const [key, value] of [...optionalKeys.map((key) => [key, view[key]]), ...timeRanges, ...graphKeys.map((key) => [key, view.graph[key]])]) {
    if (key && value) parameters.set(key, value);
  }
  return `#${parameters}`;
}

/** Spells a filter, quoting a value that would read as part of the operator. @param {string} name @param {string} operator @param {string} value */
export function matcher(name, operator, value) {
  return name + operator + (!operator.endsWith("~") && /^[~"]/.test(value) ? JSON.stringify(value) : value);
}

/** Leaves out the filters that say what a label is: no other value could hold beside them. @param {string[]} labels @param {string} name */
export function withoutValueOf(labels, name) {
  return labels.filter((label) => !label.startsWith(`${name}=`) || label.startsWith(`${name}=~`));
}
