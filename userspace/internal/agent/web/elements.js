// The page's elements, by their ids.

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 */
export function find(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no #${id}`);
  return element;
}

export const element = (/** @type {string} */ id) => find(id, HTMLElement);
export const select = (/** @type {string} */ id) => find(id, HTMLSelectElement);
export const input = (/** @type {string} */ id) => find(id, HTMLInputElement);
export const button = (/** @type {string} */ id) => find(id, HTMLButtonElement);

/** Shows a message, or hides its place if there is none. @param {string} id @param {string} text */
export function say(id, text) {
  Object.assign(element(id), { textContent: text, hidden: !text });
}

/** @param {HTMLElement} list @param {string[]} values */
export function offer(list, values) {
  Flamegraph.dom.offer(list, values.map((value) => [value, value]));
}

/** @param {string} id @param {() => void} action */
export function onSubmit(id, action) {
  element(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}
