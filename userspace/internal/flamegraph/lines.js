/** The lines of the one function that is shown, with their source where the profile has it. */
class FlameLines {
  static maxLines = 500;
  /** How many lines of source are shown on each side of one that has samples. */
  static context = 3;

  constructor() {
    this.element = Object.assign(FlameDom.element('section', 'sw-lines'), { ariaLabel: 'Source lines', tabIndex: 0, hidden: true });
  }

  /** @param {FlameBox} root */
  show(root) {
    const { element } = FlameDom;
    const lines = root.lines().filter(({ file, line }) => file && line > 0).slice(0, FlameLines.maxLines);
    const changed = this.element.dataset.name !== root.name;
    this.element.dataset.name = root.name;
    this.element.hidden = lines.length === 0;
    const files = [...new Set(lines.map(({ file }) => file))];
    this.element.replaceChildren(...files.map((file) => {
      const second = root.tree.profile.data.difference ? 'Change' : 'Total';
      const head = element('tr', '', element('th', 'sw-number', 'Self'), element('th', 'sw-number', second),
        element('th', 'sw-number', 'Line'), element('th', 'sw-function', file));
      head.title = 'Shares of the function. In a recursion, time counts at the line of the innermost call.';
      return element('table', '', element('thead', '', head), element('tbody', '', ...this.rows(root, file, lines)));
    }));
    const hottest = this.element.querySelector('.sw-hottest');
    if (!changed || !hottest) return;
    this.element.scrollTop += hottest.getBoundingClientRect().top - this.element.getBoundingClientRect().top - this.element.clientHeight / 2;
  }

  /** @param {FlameBox} root @param {string} file @param {FlameLine[]} lines Heaviest first. */
  rows(root, file, lines) {
    const { element } = FlameDom;
    const { measure, profile } = root.tree;
    const { sources = {}, difference } = profile.data;
    const source = Object.hasOwn(sources, file) ? sources[file] : {};
    const sampled = new Map(lines.filter((line) => line.file === file).map((line) => [line.line, line]));
    const numbers = new Set(sampled.keys());
    for (const line of sampled.keys()) {
      for (let near = line - FlameLines.context; near <= line + FlameLines.context; near++) if (near in source) numbers.add(near);
    }
    return [...numbers].sort((a, b) => a - b).map((number) => {
      const line = sampled.get(number);
      const self = line?.self ? FlameText.percent(line.self, root.value) : '';
      const total = !line ? '' : difference ? FlameText.signed(line.value - line.base, measure) : FlameText.percent(line.value, root.value);
      const row = element('tr', line === lines[0] ? 'sw-hottest' : '', element('td', 'sw-number', self), element('td', 'sw-number', total),
        element('td', 'sw-number sw-dim', String(number)), element('td', 'sw-code', source[number] ?? ''));
      row.classList.toggle('sw-gap', number in source && !numbers.has(number - 1));
      return row;
    });
  }
}
