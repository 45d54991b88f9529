/**
 * @typedef {'functionSelf' | 'functionTotal'} FlameColumn
 * @typedef {object} FlameListing What the table shows.
 * @property {FlameMeasure} measure
 * @property {FlameBox} zoomed
 * @property {FlameSides} sides The weights of the stacks in the zoomed box.
 * @property {Uint8Array | null} matches The functions to list, or null for all.
 */

/** The table of the heaviest functions or, in a difference, of those that changed most. */
class FlameTop {
  static rowsShown = 200;
  static lettersShown = 24;

  /** @param {(changes: FlameState) => void} change */
  constructor(change) {
    const { element, button } = FlameDom;
    this.change = change;
    this.headings = {
      functionSelf: element('th', 'sw-number', button('sw-by-self', 'Self', 'Sort by what a function took itself', () => change({ sort: '' }))),
      functionTotal: element('th', 'sw-number', button('sw-by-total', 'Total', 'Sort by what a function and its callees took', () => change({ sort: 'total' }))),
    };
    this.ofAll = element('th', 'sw-number', 'Of all');
    this.order = FlameDom.select('sw-order', 'Order', (order) => change({ order }));
    FlameDom.offer(this.order, [['', 'Changed most'], ['grew', 'Grew most'], ['shrank', 'Shrank most']]);
    this.scope = element('span', 'sw-dim');
    this.caption = element('div', 'sw-scope', this.scope, this.order);
    this.body = element('tbody', '');
    const head = element('thead', '', element('tr', '', ...Object.values(this.headings), this.ofAll, element('th', 'sw-function', 'Function')));
    this.element = Object.assign(element('aside', 'sw-top', this.caption, element('table', '', head, this.body)), { ariaLabel: 'Top functions' });
    this.body.addEventListener('keydown', (event) => this.onKey(event));
  }

  /** The rows are one stop for Tab, and the arrow keys move among them. @param {KeyboardEvent} event */
  onKey(event) {
    const links = [...this.body.querySelectorAll('button')];
    const at = links.findIndex((link) => link === event.target);
    const to = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: links.length - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    links[to]?.focus();
  }

  /** @param {FlameListing} listing @param {FlameState} state */
  show(listing, { sort, order = '' }) {
    const { element } = FlameDom;
    const { measure, zoomed } = listing;
    const { difference } = measure.profile.data;
    const column = sort === 'total' ? 'functionTotal' : 'functionSelf';
    for (const [key, heading] of Object.entries(this.headings)) heading.ariaSort = key === column ? 'descending' : 'none';
    const unit = measure.scale === 'rate' ? `Change (${FlameText.rateParts(0, measure)[1]})` : 'Change';
    this.scope.textContent = zoomed.depth > 0 ? `${difference ? unit : 'Shares'} within ${zoomed.name}` : difference ? unit : '';
    this.caption.hidden = !this.scope.textContent;
    Object.assign(this.order, { value: order, hidden: !difference });
    this.ofAll.hidden = difference || zoomed.depth === 0;
    const { shown, more } = this.rank(listing, column, difference ? order : '');
    /** @type {(text: string) => HTMLElement} */
    const remark = (text) => element('tr', '', Object.assign(element('td', 'sw-remark', text), { colSpan: this.ofAll.hidden ? 3 : 4 }));
    const dark = FlameTheme.isDark();
    this.body.replaceChildren(...shown.flatMap((fn) => {
      const about = measure.profile.functions[fn];
      return about.name === '[GC]' ? [this.row(listing, fn, dark), remark(FlameText.meaning(about))] : [this.row(listing, fn, dark)];
    }));
    if (more > 0) this.body.append(remark(`${more.toLocaleString('en')} more: search to find them`));
    this.body.querySelector('button')?.removeAttribute('tabindex');
  }

  /** Returns the functions to list, and how many are left out. @param {FlameListing} listing @param {FlameColumn} column @param {string} order */
  rank({ measure, sides: { values, base }, matches }, column, order) {
    const { functions } = measure.profile;
    const keys = new Float64Array(functions.length);
    const listed = [];
    for (let fn = 0; fn < functions.length; fn++) {
      const own = functions[fn].kind.name === 'process' ? 'functionSelf' : 'functionTotal';
      if (values[own][fn] + base[own][fn] === 0 || matches?.[fn] === 0) continue;
      const change = values[column][fn] - base[column][fn];
      // The collector's time is all in the frames below its marker, which by its own time would come last.
      keys[fn] = functions[fn].name === '[GC]' && !order ? Number.MAX_VALUE : order === 'grew' ? change : order === 'shrank' ? -change : Math.abs(change);
      listed.push(fn);
    }
    const least = Float64Array.from(listed, (fn) => keys[fn]).sort().at(-FlameTop.rowsShown) ?? -Infinity;
    const shown = listed.filter((fn) => keys[fn] >= least).sort((a, b) => keys[b] - keys[a] || values.functionTotal[b] - values.functionTotal[a]);
    return { shown: shown.slice(0, FlameTop.rowsShown), more: listed.length - FlameTop.rowsShown };
  }

  /** @param {FlameListing} listing @param {number} fn @param {boolean} dark */
  row(listing, fn, dark) {
    const { element } = FlameDom;
    const { measure, sides, zoomed } = listing;
    const { name, own, kind } = measure.profile.functions[fn];
    const current = fn === zoomed.tree.root.fn;
    const link = Object.assign(FlameDom.button('', '', name, () => this.change({ focus: current ? '' : name, zoom: '' })), { tabIndex: -1 });
    link.dataset.key = name;
    // A name that does not fit loses its qualifiers first, unless the rest would not fit either.
    const text = own < name.length && own <= FlameTop.lettersShown ? element('span', 'sw-tail', element('bdi', '', name)) : name;
    link.append(FlameDom.swatch(FlameTheme.kindColour(kind, 0, dark)), text);
    const cells = [this.cell(listing, fn, 'functionSelf'), this.cell(listing, fn, 'functionTotal')];
    if (!this.ofAll.hidden) cells.push(element('td', 'sw-number sw-dim', FlameText.percent(sides.values.functionTotal[fn], measure.whole)));
    return element('tr', current ? 'sw-current' : '', ...cells, element('td', 'sw-function', link));
  }

  /** @param {FlameListing} listing @param {number} fn @param {FlameColumn} column */
  cell({ measure, sides, zoomed }, fn, column) {
    const [value, base] = [sides.values[column][fn], sides.base[column][fn]];
    const cell = FlameDom.element('td', 'sw-number');
    const { difference } = measure.profile.data;
    cell.addEventListener('pointerenter', () => {
      const rest = difference ? FlameText.change(value, base, measure) : `${FlameText.percent(value, measure.whole)} of all`;
      cell.title = `${FlameText.quantity(value, measure.event)} · ${rest}`;
    });
    if (difference) {
      cell.textContent = FlameText.signed(value - base, measure);
      if (/^[+−]/.test(cell.textContent)) cell.classList.add(value > base ? 'sw-grew' : 'sw-shrank');
    } else {
      cell.textContent = FlameText.percent(value, zoomed.depth > 0 ? zoomed.value : measure.whole);
      cell.style.setProperty('--share', cell.textContent.replace('<', ''));
    }
    return cell;
  }
}
