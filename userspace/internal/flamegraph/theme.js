/** Light or dark, and the colours of boxes. The choice is the reader's, so it is kept in the browser and not in links. */
const FlameTheme = {
  key: 'stackweave-theme',

  isDark() {
    const { theme } = document.documentElement.dataset;
    return theme ? theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  },

  restore() {
    try {
      const theme = localStorage.getItem(FlameTheme.key);
      if (theme) document.documentElement.dataset.theme = theme;
    } catch {
      // A sandboxed frame has no storage.
    }
  },

  toggle() {
    const theme = (document.documentElement.dataset.theme = FlameTheme.isDark() ? 'light' : 'dark');
    try {
      localStorage.setItem(FlameTheme.key, theme);
    } catch {
      // The choice then lasts as long as the page.
    }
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

  /** @param {FlameBox} box @param {boolean} matched @param {boolean} dark */
  boxColour(box, matched, dark) {
    const { data, functions } = box.tree.profile;
    if (data.difference) return FlameTheme.changeColour((box.value - box.base) / (box.weight || 1), dark);
    if (matched) return dark ? '#a3258c' : '#f78fe0';
    const { kind, shade } = functions[box.fn] ?? { kind: { name: '', hue: 216, saturation: 26 }, shade: 0 };
    return FlameTheme.kindColour(kind, shade, dark);
  },

  /** The colour of a match's outline, and of the tick that stands for a narrow one. @param {boolean} dark */
  matchColour(dark) {
    return dark ? '#ff6fe0' : '#c4009a';
  },

  /** Returns the keys to the colours that a profile has. @param {FlameProfile} profile */
  legend({ data, functions }) {
    const dark = FlameTheme.isDark();
    const kinds = new Set(functions.map(({ kind }) => kind));
    const entries = data.difference
      ? [['grew', FlameTheme.changeColour(0.7, dark)], ['shrank', FlameTheme.changeColour(-0.7, dark)]]
      : data.kinds.filter((kind) => kinds.has(kind)).map((kind) => [kind.name, FlameTheme.kindColour(kind, 0, dark)]);
    return entries.map(([name, colour]) => FlameDom.element('span', '', FlameDom.swatch(colour), name));
  },
};
