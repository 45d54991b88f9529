// The agent's page. Every control changes the view, and render() makes the page show it.

import { Timeline } from "./timeline.js";
import { formatSpan, formatView, parseView, profileQuery, timelineQuery } from "./view.js";

/** @typedef {import("./view.js").View} View */
/** @typedef {import("./timeline.js").Data} Data */

const refreshEvery = 10_000;

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 */
function find(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no #${id}`);
  return element;
}

const element = (/** @type {string} */ id) => find(id, HTMLElement);
const select = (/** @type {string} */ id) => find(id, HTMLSelectElement);
const button = (/** @type {string} */ id) => find(id, HTMLButtonElement);
const labelValue = find("label-value", HTMLInputElement);

let view = parseView(location.hash);
// Set between pressing Compare and dragging over the baseline.
let comparing = false;
/** @type {{destroy(): void} | undefined} */
let graph;
/** @type {Map<string, string>} */
const errors = new Map();

const timeline = new Timeline(find("chart", SVGSVGElement), element("tip"), element("legend"), {
  comparing: () => comparing,
  select: (span, baseline) => go({ ...frozen(), ...(baseline ? against(span) : { selection: span }) }),
  showCrashes: (selection) => go({ ...frozen(), selection, baseline: null, event: "crash", graph: {} }),
  filter: (process) => addFilter(`comm=${/^[~"]/.test(process) ? JSON.stringify(process) : process}`),
});

/** Stops the timeline from moving on, so that a link shows the same later. */
function frozen() {
  return { from: String(timeline.data.from), to: String(timeline.data.to) };
}

/**
 * Ranges of very different lengths are compared by share, or else everything would just have grown.
 * @param {import("./view.js").Span} baseline
 */
function against(baseline) {
  const shown = view.selection ?? timeline.data;
  const ratio = (shown.to - shown.from) / (baseline.to - baseline.from);
  return { baseline, graph: { ...view.graph, scale: Math.abs(ratio - 1) > 0.02 ? "share" : "" } };
}

/**
 * Returns a function that loads from a route, unless it already has. Only the latest answer is shown.
 * @param {string} route
 * @param {HTMLElement} target
 * @param {(data: any) => void} show
 */
function loader(route, target, show) {
  let loaded = "", request = new AbortController();
  return async (/** @type {URLSearchParams} */ query, /** @type {boolean} */ again) => {
    if (loaded === String(query) && !again) return;
    loaded = String(query);
    request.abort();
    const { signal } = (request = new AbortController());
    target.setAttribute("aria-busy", "true");
    try {
      // fetch() refuses an address with a password in it, which is how the page itself may have been opened.
      const response = await fetch(`${location.origin}${location.pathname}page/${route}?${query}`, { signal });
      if (!response.ok) throw new Error(await response.text());
      show(await response.json());
      errors.delete(route);
    } catch (error) {
      if (signal.aborted) return;
      loaded = "";
      errors.set(route, error instanceof TypeError ? "The agent does not answer." : /** @type {Error} */ (error).message);
    }
    target.setAttribute("aria-busy", "false");
    element("error").textContent = [...new Set(errors.values())].join(" ");
    element("error").hidden = errors.size === 0;
  };
}

const loadTimeline = loader("timeline", element("timeline"), (/** @type {Data} */ data) => {
  timeline.show(data);
  element("node").textContent = data.node;
  document.title = `${data.node} · Stackweave`;
  offer(select("label-name"), [...new Set(["comm", ...Object.keys(data.labels)])]);
  offerValues();
  showControls();
});

const loadGraph = loader("graph", element("graph"), (data) => {
  graph?.destroy();
  graph = Flamegraph.mount(element("graph"), data, {
    state: view.graph,
    onChange: (state) => {
      view.graph = { ...state };
      history.replaceState(null, "", formatView(view));
    },
  });
});

/**
 * Leaves a list alone if it would not change, since it may be open.
 * @param {HTMLElement} list
 * @param {string[]} values
 */
function offer(list, values) {
  if (list.dataset.values === JSON.stringify(values)) return;
  list.dataset.values = JSON.stringify(values);
  const chosen = list instanceof HTMLSelectElement ? list.value : undefined;
  list.replaceChildren(...values.map((value) => new Option(value, value, false, value === chosen)));
}

function offerValues() {
  offer(element("label-values"), timeline.data.labels[select("label-name").value] ?? []);
}

function caption() {
  if (comparing) return "Drag over the range to compare with.";
  const shown = view.selection ? formatSpan(view.selection) : "The whole timeline";
  if (view.baseline) return `${shown}, compared with ${formatSpan(view.baseline)}`;
  return view.selection ? shown : `${shown}. Drag over it to pick a range.`;
}

function showControls() {
  element("fixed").textContent = formatSpan(timeline.data);
  const preset = view.to === "now" && [...select("window").options].some((option) => option.value === view.from);
  select("window").value = preset ? view.from : "";
  offer(select("event"), [...new Set([...timeline.data.events, view.event])]);
  select("event").value = view.event;
  element("caption").textContent = caption();
  button("compare").setAttribute("aria-pressed", String(comparing || view.baseline !== null));
  button("zoom").disabled = !view.selection;
  button("clear").disabled = !view.selection && !view.baseline;
  for (const link of element("downloads").querySelectorAll("a")) {
    link.href = `api/v1/profile?${profileQuery(view)}&format=${link.dataset.format}`;
    link.hidden = link.dataset.format === "speedscope" && view.baseline !== null;
  }
}

function showFilters() {
  element("filters").replaceChildren(...view.labels.map((label) => {
    const chip = Object.assign(document.createElement("button"), { textContent: label, title: `Remove the filter ${label}` });
    chip.addEventListener("click", () => go({ labels: view.labels.filter((other) => other !== label) }));
    return chip;
  }));
}

function render(again = false) {
  showControls();
  showFilters();
  timeline.mark(view.selection, view.baseline);
  loadTimeline(timelineQuery(view), again);
  loadGraph(profileQuery(view), again);
}

/** @param {Partial<View>} change */
function go(change) {
  view = { ...view, ...change };
  comparing = false;
  history.pushState(null, "", formatView(view));
  render();
}

/** @param {string} label */
function addFilter(label) {
  if (!view.labels.includes(label)) go({ labels: [...view.labels, label] });
}

select("window").addEventListener("change", () => go({ from: select("window").value, to: "now", selection: null, baseline: null }));
select("event").addEventListener("change", () => go({ event: select("event").value }));
select("label-name").addEventListener("change", offerValues);
element("filter").addEventListener("submit", (event) => {
  event.preventDefault();
  addFilter(select("label-name").value + select("label-operator").value + labelValue.value);
  labelValue.value = "";
});
button("compare").addEventListener("click", () => {
  if (view.baseline) return go({ baseline: null });
  comparing = !comparing;
  showControls();
});
button("zoom").addEventListener("click", () => {
  if (view.selection) go({ from: String(view.selection.from), to: String(view.selection.to), selection: null });
});
button("clear").addEventListener("click", () => go({ selection: null, baseline: null }));
button("refresh").addEventListener("click", () => render(true));
addEventListener("popstate", () => {
  view = parseView(location.hash);
  render(true);
});
setInterval(() => {
  if (view.to === "now" && !document.hidden && !timeline.dragging) loadTimeline(timelineQuery(view), true);
}, refreshEvery);
render();
