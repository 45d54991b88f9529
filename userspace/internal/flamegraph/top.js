/** The table of the heaviest functions or, in a difference, of those that changed most. */
class FlameTop {
  static rowsShown = 200;
  static lettersShown = 24;

  /** @param {FlameProfile} profile @param {(name: string) => void} onFocus */
  constructor(profile, onFocus) {
    const { element, button } = FlameText;
    this.profile = profile;
    this.onFocus = onFocus;
    /** @type {'functionSelf' | 'functionTotal'} */
    this.order = 'functionSelf';
    /** @type {boolean[] | null} */
    this.matches = null;
    this.focus = -1;
    /** @type {(label: string, title: string, order: FlameTop['order']) => HTMLElement} */
    const heading = (label, title, order) => {
      const sort = () => {
        this.order = order;
        this.show(this.matches, this.focus);
      };
      return element('th', 'sw-number', button(label, title, sort));
    };
    this.headings = {
      functionSelf: heading('Self', 'Sort by what a function took itself', 'functionSelf'),
      functionTotal: heading('Total', 'Sort by what a function and its callees took', 'functionTotal'),
    };
    this.body = element('tbody', '');
    const head = element('thead', '', element('tr', '', ...Object.values(this.headings), element('th', '', 'Function')));
    this.element = element('aside', 'sw-top', element('table', '', head, this.body));
    this.element.setAttribute('aria-label', 'Top functions');
  }

  /** A function's value, less the base's. @param {number} fn @param {FlameTop['order']} column */
  value(fn, column) {
    const { values, base, baseScale } = this.profile;
    return values[column][fn] - base[column][fn] * baseScale;
  }

  /** @param {boolean[] | null} matches The functions to list, or null for all. @param {number} focus */
  show(matches, focus) {
    const { functions, values, base } = this.profile;
    this.matches = matches;
    this.focus = focus;
    for (const [order, heading] of Object.entries(this.headings)) {
      heading.setAttribute('aria-sort', order === this.order ? 'descending' : 'none');
    }
    /** @type {(fn: number) => boolean} */
    const listed = (fn) => {
      const weights = functions[fn].kind.name === 'process' ? 'functionSelf' : 'functionTotal';
      return values[weights][fn] + base[weights][fn] > 0 && (!matches || matches[fn]);
    };
    const sizes = Float64Array.from(functions, (_, fn) => Math.abs(this.value(fn, this.order)));
    const sorted = [...functions.keys()].filter(listed).sort((a, b) => sizes[b] - sizes[a] || values.functionTotal[b] - values.functionTotal[a]);
    const dark = FlameText.isDark();
    this.body.replaceChildren(...sorted.slice(0, FlameTop.rowsShown).map((fn) => this.row(fn, dark)));
    if (sorted.length > FlameTop.rowsShown) {
      const more = FlameText.element('td', 'sw-dim', `${sorted.length - FlameTop.rowsShown} more: search to find them`);
      more.colSpan = 3;
      this.body.append(FlameText.element('tr', '', more));
    }
  }

  /** @param {number} fn @param {boolean} dark */
  row(fn, dark) {
    const { element } = FlameText;
    const { name, own, kind } = this.profile.functions[fn];
    const swatch = element('span', 'sw-swatch');
    swatch.style.background = FlameText.kindColour(kind, 0, dark);
    const link = FlameText.button('', name, () => this.onFocus(name));
    // A name that does not fit loses its qualifiers first, unless the rest would not fit either.
    link.append(swatch, own < name.length && own <= FlameTop.lettersShown ? element('span', 'sw-tail', element('bdi', '', name)) : name);
    return element('tr', fn === this.focus ? 'sw-current' : '', this.cell(fn, 'functionSelf'), this.cell(fn, 'functionTotal'), element('td', '', link));
  }

  /** @param {number} fn @param {FlameTop['order']} column */
  cell(fn, column) {
    const { data, event, values, base, baseScale } = this.profile;
    const value = this.value(fn, column);
    const cell = FlameText.element('td', 'sw-number');
    cell.title = FlameText.quantity(values[column][fn], event);
    if (data.difference) {
      cell.textContent = FlameText.signed(value, event.unit);
      cell.title += ` · ${FlameText.change(values[column][fn], base[column][fn] * baseScale, event)}`;
      if (Math.round(value) !== 0) cell.classList.add(value > 0 ? 'sw-grew' : 'sw-shrank');
    } else {
      cell.textContent = FlameText.percent(value, values.total[0]);
      cell.style.setProperty('--share', cell.textContent);
    }
    return cell;
  }
}
