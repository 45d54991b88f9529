/** Makes elements. Names from the profile only ever become text nodes. */
const FlameDom = {
  /**
   * @template {keyof HTMLElementTagNameMap} Tag
   * @param {Tag} tag @param {string} className @param {...(Node | string)} children
   */
  element(tag, className, ...children) {
    const element = document.createElement(tag);
    if (className) element.className = className;
    element.append(...children);
    return element;
  },

  /** @param {string} className @param {string} label @param {string} title @param {() => void} action */
  button(className, label, title, action) {
    const button = Object.assign(FlameDom.element('button', className, label), { type: 'button', title });
    button.addEventListener('click', action);
    return button;
  },

  /** @param {string} className @param {string} label @param {(value: string) => void} action */
  select(className, label, action) {
    const select = Object.assign(FlameDom.element('select', className), { ariaLabel: label, title: label });
    select.addEventListener('change', () => action(select.value));
    return select;
  },

  /** Leaves a list alone if it would not change, since it may be open. @param {HTMLElement} list @param {[value: string, label: string][]} options */
  offer(list, options) {
    if (list.dataset.options === JSON.stringify(options)) return;
    list.dataset.options = JSON.stringify(options);
    const chosen = list instanceof HTMLSelectElement ? list.value : undefined;
    list.replaceChildren(...options.map(([value, label]) => new Option(label, value, false, value === chosen)));
  },

  /** @param {string} colour */
  swatch(colour) {
    const swatch = FlameDom.element('span', 'sw-swatch');
    swatch.style.background = colour;
    return swatch;
  },

  /**
   * Makes a change that may remove, hide or disable the control that has the focus. The focus then goes to the control
   * with the same data-key, or else to the fallback.
   * @param {Element} container @param {HTMLElement | SVGElement} fallback @param {() => void} change
   */
  keepFocus(container, fallback, change) {
    const before = document.activeElement;
    const inside = container.contains(before);
    change();
    if (!inside || !(before instanceof HTMLElement) || (before.offsetParent && !before.matches(':disabled'))) return;
    const twin = before.dataset.key && container.querySelector(`[data-key="${CSS.escape(before.dataset.key)}"]`);
    (twin instanceof HTMLElement && twin.offsetParent ? twin : fallback).focus({ preventScroll: true });
  },
};
