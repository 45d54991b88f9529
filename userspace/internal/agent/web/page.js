// The agent's page. Every control changes the view, and render() makes the page show it.

import { CrashList } from "./crashes.js";
import { button, element, find, input, offer, say, select } from "./elements.js";
import { Filters } from "./filters.js";
import { Graph } from "./graph.js";
import { pointerReleased } from "./pointer.js";
import { RangeForm } from "./range.js";
import { Route } from "./route.js";
import { localZone, second, Zone } from "./time.js";
import { Chart, timeRangeOf } from "./chart.js";
import { formatView, matcher, parseView, query } from "./view.js";

/** @typedef {import("./view.js").View} View */
/** @typedef {import("./time.js").TimeRange} TimeRange */
/** @typedef {import("./chart.js").Data} Data */

const refreshEvery = 10 * second;
/** A long live range is loaded again only once it has moved on by this part of its length. */
const refreshShare = 1 / 360;

let view = parseView(location.hash);
/** @type {Data | null} The chart that is shown. */
let data = null;
/** When that came, by the browser's clock. */
let loadedAt = 0;
/** Set between pressing Compare and choosing the baseline. */
let comparing = false;
/** Counts the calls of render(), so that only the last one shows its answers. */
let renderings = 0;
let loading = false;

/** @type {Route<Data>} */
const chartRoute = new Route("page/timeline");
const filters = new Filters((labels) => go({ labels }));
const graph = new Graph((state, step) => remember({ graph: state }, step));
const crashes = new CrashList((selection, process) => showCrashes(selection, filters.with("comm", "=", process)));
const chart = new Chart({
  comparing: () => comparing,
  select: (timeRange, baseline, nudged) => go({ ...stopped(timeRange), [baseline ? "baseline" : "selection"]: timeRange }, !nudged),
  clear,
  showCrashes: (selection) => showCrashes(selection, view.labels),
  filter: (process) => filters.add("comm", "=", process),
});
const [selectionForm, baselineForm] = ["selection", "baseline"].map((key) =>
  new RangeForm(key, agentTime, (timeRange) => go({ ...stopped(timeRange), [key]: timeRange }), (problem) => say("problem", problem)));

function agentTime() {
  return Date.now() + (data ? data.now - loadedAt : 0);
}

/** Stops the chart from moving on, so that a link shows the same later, and widens it to hold a range. @param {TimeRange} timeRange */
function stopped(timeRange) {
  const { from, to } = data ?? timeRange;
  const room = Math.round((timeRange.to - timeRange.from) / 4);
  return {
    from: String(timeRange.to < from || timeRange.from < from - room ? Math.max(second, timeRange.from - room) : from),
    to: String(timeRange.to > to ? timeRange.to : to),
    live: view.to === "now" ? view.from : view.live,
  };
}

function clear() {
  go({ selection: null, baseline: null, ...(view.live ? { from: view.live, to: "now", live: "" } : {}) });
}

/** @param {TimeRange} selection @param {string[]} labels */
function showCrashes(selection, labels) {
  crashes.open();
  go({ ...stopped(selection), selection, labels, baseline: null, event: "crash", graph: {} });
}

/** The flame graph's range. It takes only finished intervals, so that a link or a download has the same samples. */
function range() {
  if (!data) return null;
  const timeRange = view.selection ? { from: view.selection.from, to: Math.min(view.selection.to, data.ends) } : timeRangeOf(data.steps);
  return timeRange && timeRange.from < timeRange.to ? timeRange : null;
}

/** @param {Partial<View>} change @param {boolean} step Whether Back should undo it by itself. */
function remember(change, step) {
  view = { ...view, ...change };
  history[step ? "pushState" : "replaceState"](null, "", formatView(view));
}

/** A zoom is a place in one graph, so it goes with that graph's samples. @param {Partial<View>} change */
function go(change, step = true) {
  const graphState = "zone" in change ? view.graph : { ...view.graph, zoom: "" };
  remember({ graph: graphState, ...change }, step);
  forgetInput();
  render();
}

function forgetInput() {
  comparing = false;
  selectionForm.reset();
  baselineForm.reset();
  say("problem", "");
}

/** Makes the controls tell the view, and as much of the data as there is. */
function showControls() {
  const zone = new Zone(view.zone), shown = view.selection ?? range() ?? data;
  const before = shown && { from: 2 * shown.from - shown.to, to: shown.from };
  Flamegraph.dom.keepFocus(element("controls"), find("chart", SVGSVGElement), () => {
    button("zoom").disabled = !view.selection;
    button("clear").disabled = !view.selection && !view.baseline;
    element("baseline").hidden = !comparing && !view.baseline;
  });
  button("compare").ariaPressed = String(comparing || view.baseline !== null);
  say("hint", comparing ? "Drag over the range to compare with, or type it." : "");
  selectionForm.show(shown, zone);
  baselineForm.show(view.baseline ?? before, zone);
  element("fixed").textContent = data ? zone.range(data) : "";
  const preset = view.to === "now" && [...select("window").options].some((option) => option.value === view.from);
  select("window").value = preset ? view.from : "";
  offer(select("event"), [...new Set([...(data?.events ?? ["cpu-clock"]), view.event])]);
  offer(select("zone"), [...new Set([localZone, "UTC", zone.name])]);
  select("event").value = view.event;
  select("zone").value = zone.name;
  input("by-thread").checked = view.by === "thread";
  input("own").checked = !data?.ownHidden;
  element("own-choice").hidden = !data?.own;
  if (data) element("node").textContent = data.node;
  if (data) document.title = `${data.node} · Stackweave`;
  filters.show(view.labels);
  chart.show(data, zone);
  chart.mark(view.selection, view.baseline);
  crashes.show(data, range(), zone);
}

/** @param {TimeRange} timeRange @param {string[]} labels */
function graphQuery(timeRange, labels) {
  const parameters = query(timeRange, view.event, labels);
  if (view.by) parameters.set("by", view.by);
  if (view.baseline) {
    parameters.set("base_from", String(view.baseline.from));
    parameters.set("base_to", String(view.baseline.to));
  }
  return parameters;
}

/** The chart comes first, since it turns "now" into times. @param {() => boolean} current @param {boolean} unasked */
async function load(current, unasked) {
  const parameters = query(view, view.event, view.labels);
  if (view.own) parameters.set("own", view.own);
  const answer = await chartRoute.get(parameters, unasked ? "" : "&fresh=true").catch((error) => {
    if (current()) data = null;
    throw error;
  });
  if (unasked) await pointerReleased();
  if (!current()) return;
  if (data !== answer.data) [data, loadedAt] = [answer.data, Date.now()];
  showControls();
  const timeRange = range(), labels = data.ownHidden ? [...view.labels, matcher("comm", "!=", data.own)] : view.labels;
  if (!timeRange) return graph.clear("Nothing was recorded in this range.");
  const asked = graphQuery(timeRange, labels);
  const [found] = await Promise.all([graph.route.get(asked), filters.offerFor(timeRange, view.event, labels)]);
  if (unasked) await pointerReleased();
  if (current()) graph.show(asked, found, view.graph, new Zone(view.zone));
}

/** @param {boolean} unasked Whether the page is only keeping up with the time. */
async function render(unasked = false) {
  const rendering = ++renderings, current = () => rendering === renderings;
  loading = true;
  document.body.ariaBusy = String(!unasked);
  showControls();
  let failure = "";
  try {
    await load(current, unasked);
  } catch (error) {
    failure = /** @type {Error} */ (error).message;
  }
  if (!current()) return;
  loading = false;
  document.body.ariaBusy = "false";
  say("error", failure);
  if (!failure) return;
  graph.clear("The flame graph could not be loaded.");
  showControls();
}

/** @param {boolean} unasked */
function refresh(unasked) {
  chartRoute.forget();
  if (!unasked) graph.route.forget();
  render(unasked);
}

function keepUp() {
  const due = !data || Date.now() - loadedAt >= (data.to - data.from) * refreshShare;
  if (view.to === "now" && due && !loading && !document.hidden && !selectionForm.inUse) refresh(true);
}

select("window").addEventListener("change", () => go({ from: select("window").value, to: "now", live: "", selection: null, baseline: null }));
select("event").addEventListener("change", () => go({ event: select("event").value }));
select("zone").addEventListener("change", () => go({ zone: select("zone").value }));
input("by-thread").addEventListener("change", () => go({ by: input("by-thread").checked ? "thread" : "" }));
input("own").addEventListener("change", () => go({ own: input("own").checked ? "show" : "" }));
button("compare").addEventListener("click", () => {
  if (view.baseline) return view.selection ? go({ baseline: null }) : clear();
  comparing = !comparing;
  showControls();
  if (comparing) input("baseline-from").focus();
});
button("zoom").addEventListener("click", () => {
  if (view.selection) go({ from: String(view.selection.from), to: String(view.selection.to), live: "", selection: null });
});
button("clear").addEventListener("click", clear);
button("refresh").addEventListener("click", () => refresh(false));
addEventListener("popstate", () => {
  view = parseView(location.hash);
  forgetInput();
  render();
});
document.addEventListener("visibilitychange", keepUp);
setInterval(keepUp, refreshEvery);
render();
