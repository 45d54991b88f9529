/** Elements and wording. Names from the profile only ever become text nodes. */
const FlameText = {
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

  /** @param {string} label @param {string} title @param {() => void} action */
  button(label, title, action) {
    const button = FlameText.element('button', '', label);
    button.type = 'button';
    button.title = title;
    button.addEventListener('click', action);
    return button;
  },

  /** Fits a name into a box, and gives up its qualifiers first. @param {FlameBox} box @param {number} letters */
  label({ name, tree, fn }, letters) {
    if (name.length <= letters) return name;
    const { own } = tree.profile.functions[fn];
    if (own < letters) return `…${name.slice(1 - letters)}`;
    return own === letters ? name.slice(-own) : `${name.slice(-own, letters - 1 - own)}…`;
  },

  /** @param {number} part @param {number} whole */
  percent(part, whole) {
    const share = whole > 0 ? (100 * part) / whole : 0;
    return `${share.toFixed(share !== 0 && Math.abs(share) < 1 ? 2 : 1)}%`;
  },

  /** @param {number} value @param {string} unit */
  amount(value, unit) {
    const isTime = unit === 'nanoseconds';
    if (!isTime && unit !== 'bytes') return Math.round(value).toLocaleString('en');
    const names = isTime ? ['ns', 'µs', 'ms', 's'] : ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
    const step = isTime ? 1000 : 1024;
    let power = 0;
    for (; Math.abs(value) >= step && power < names.length - 1; power++) value /= step;
    return `${value.toFixed(power > 0 ? 2 : 0)} ${names[power]}`;
  },

  /** An amount that says what it counts and, for samples of a clock, how long they took. @param {number} value @param {FlameEvent} event */
  quantity(value, { unit, period }) {
    const amount = FlameText.amount(value, unit);
    if (unit === 'nanoseconds' || unit === 'bytes') return amount;
    const time = period > 0 ? ` (${FlameText.amount(value * period, 'nanoseconds')})` : '';
    return `${amount} ${unit === 'count' ? 'events' : unit}${time}`;
  },

  /** @param {number} change @param {string} unit */
  signed(change, unit) {
    const amount = FlameText.amount(Math.abs(change), unit);
    return Math.round(change) === 0 ? amount : (change > 0 ? '+' : '−') + amount;
  },

  /** @param {number} value @param {number} base @param {FlameEvent} event */
  change(value, base, event) {
    if (base === 0) return 'new';
    const relative = value === 0 ? 'gone' : (value > base ? '+' : '') + FlameText.percent(value - base, base).replace('-', '−');
    return `was ${FlameText.amount(base, event.unit)}: ${FlameText.signed(value - base, event.unit)}, ${relative}`;
  },

  /** What a box weighs, in one line. @param {FlameBox} box */
  summary(box) {
    const { event, values, data } = box.tree.profile;
    const rest = data.difference ? FlameText.change(box.value, box.base, event) : `${FlameText.percent(box.value, values.total[0])} of all`;
    return `${FlameText.quantity(box.value, event)} · ${rest}`;
  },

  /** The contents of a box's tooltip. @param {FlameBox} box */
  details(box) {
    const { element, percent } = FlameText;
    const { profile, callersFirst } = box.tree;
    const lines = [element('div', 'sw-name', box.name), element('div', '', FlameText.summary(box))];
    if (box.fn < 0) return lines;
    if (!callersFirst) {
      const self = box.children.reduce((rest, child) => rest - child.value, box.value);
      lines.push(element('div', '', `${FlameText.quantity(self, profile.event)} in itself`));
    }
    const places = box.places();
    for (const { file, line, weight } of places.filter((place) => place.file).slice(0, 4)) {
      const share = places.length > 1 ? percent(weight, box.weight) : '';
      lines.push(element('div', 'sw-place', element('span', '', line ? `${file}:${line}` : file), element('span', 'sw-dim', share)));
    }
    const { kind } = profile.functions[box.fn];
    const part = box.name.endsWith('~') && kind.name === 'Haskell' ? 'a thunk or a local function of this binding' : '';
    lines.push(element('div', 'sw-dim', [kind.name, places[0]?.pkg, places[0]?.object, part].filter(Boolean).join(' · ')));
    return lines;
  },

  isDark() {
    const { theme } = document.documentElement.dataset;
    return theme ? theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  },

  /** @param {FlameKind} kind @param {number} shade From 0 to 7. @param {boolean} dark */
  kindColour({ hue, saturation }, shade, dark) {
    return `hsl(${hue + shade} ${dark ? 0.7 * saturation : saturation}% ${dark ? 29 + shade : 68 + 1.4 * shade}%)`;
  },

  /** @param {number} change From -1, gone, to 1, new. @param {boolean} dark */
  changeColour(change, dark) {
    const size = Math.abs(change);
    return `hsl(${change < 0 ? 214 : 4} ${(dark ? 65 : 85) * Math.sqrt(size)}% ${dark ? 24 + 16 * size : 88 - 20 * size}%)`;
  },
};
