/** @typedef {{box: FlameBox | null, x: number, width: number}} FlameSlot With no box, it stands for many narrow ones. */

/** Draws the rows that are in view, on a canvas that stays put while a spacer of the graph's height scrolls. */
class FlameCanvas {
  static rowHeight = 19;
  /** Boxes narrower than this many pixels are drawn as one. */
  static narrowest = 1;

  /** @param {FlameBox} root @param {(box: FlameBox) => void} onZoom @param {(box: FlameBox) => void} onPoint */
  constructor(root, onZoom, onPoint) {
    const { element } = FlameText;
    this.canvas = element('canvas', '');
    this.spacer = element('div', 'sw-spacer', this.canvas);
    this.scroller = element('div', 'sw-scroller', this.spacer);
    this.tooltip = element('div', 'sw-tooltip');
    this.element = element('div', 'sw-graph', this.scroller, this.tooltip);
    this.scroller.tabIndex = 0;
    this.scroller.setAttribute('role', 'application');
    this.scroller.setAttribute('aria-label', 'Flame graph. The arrow keys move and Enter zooms.');
    this.tooltip.hidden = true;
    this.zoomed = this.selected = root;
    this.onPoint = onPoint;
    /** @type {FlameBox | null} The box under the pointer, or the selected one after a key. */
    this.marked = null;
    /** @type {boolean[] | null} */
    this.matches = null;
    /** @type {FlameSlot[][]} */
    this.rows = [];
    this.width = 0;
    this.frameRequest = 0;
    this.resizes = new ResizeObserver(() => this.layOut());
    this.resizes.observe(this.scroller);
    this.scroller.addEventListener('scroll', () => this.redraw());
    this.canvas.addEventListener('mousemove', (event) => this.mark(this.boxAt(event), event.offsetX, event.offsetY));
    this.canvas.addEventListener('mouseleave', () => this.mark(null, 0, 0));
    this.canvas.addEventListener('wheel', () => this.mark(null, 0, 0), { passive: true });
    this.canvas.addEventListener('click', (event) => {
      const box = this.boxAt(event);
      if (box) onZoom(box === this.zoomed ? (box.parent ?? box) : box);
    });
  }

  destroy() {
    this.resizes.disconnect();
    cancelAnimationFrame(this.frameRequest);
  }

  /** Gives a box the full width. @param {FlameBox} box */
  zoom(box) {
    this.zoomed = this.selected = box;
    this.mark(null, 0, 0);
    this.layOut();
    this.scrollTo(box, 6);
  }

  /** Moves the keyboard's cursor, to a box that is in the zoomed one or above it. @param {FlameBox} box */
  select(box) {
    this.selected = box;
    this.scrollTo(box, 1);
    const slot = this.rows[box.depth]?.find((candidate) => candidate.box === box);
    this.mark(box, slot?.x ?? 0, (box.depth + 0.5) * FlameCanvas.rowHeight - this.scroller.scrollTop);
  }

  /** Returns the box beside the selected one. @param {number} step 1 for the right, or -1. */
  neighbour(step) {
    const boxes = (this.rows[this.selected.depth] ?? []).flatMap((slot) => slot.box ?? []);
    return boxes[boxes.indexOf(this.selected) + step] ?? this.selected;
  }

  /** Returns the heaviest box that is drawn below one. @param {FlameBox} box */
  below(box) {
    this.extend(box.depth + 2);
    return this.rows[box.depth + 1]?.find((slot) => slot.box?.parent === box)?.box ?? box;
  }

  /** @param {FlameBox} box @param {number} rowsAfter How many rows below it should be in view too. */
  scrollTo(box, rowsAfter) {
    const { scroller } = this;
    const top = box.depth * FlameCanvas.rowHeight;
    this.extend(box.depth + rowsAfter + 2);
    const bottom = top + (rowsAfter + 1) * FlameCanvas.rowHeight;
    scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, bottom - scroller.clientHeight));
  }

  layOut() {
    this.width = this.scroller.clientWidth;
    this.rows = this.zoomed.path().map((box) => [{ box, x: 0, width: this.width }]);
    this.extend(this.rows.length + 256);
    this.redraw();
  }

  /** Lays out rows until there are so many, or one is empty. @param {number} count */
  extend(count) {
    const { rows } = this;
    const scale = this.width / this.zoomed.weight;
    while (rows.length < count && rows[rows.length - 1].length > 0) {
      /** @type {FlameSlot[]} */
      const row = [];
      for (const { box: parent, x: start } of rows[rows.length - 1]) {
        let x = start;
        let rest = 0;
        for (const box of parent?.children ?? []) {
          const width = box.weight * scale;
          if (width < FlameCanvas.narrowest) {
            rest += width;
          } else {
            row.push({ box, x, width });
            x += width;
          }
        }
        if (rest >= FlameCanvas.narrowest) row.push({ box: null, x, width: rest });
      }
      rows.push(row);
    }
    const height = rows[rows.length - 1].length === 0 ? rows.length : this.zoomed.tree.profile.depth + 1;
    this.spacer.style.height = `${height * FlameCanvas.rowHeight}px`;
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.scroller.scrollTop) / FlameCanvas.rowHeight)];
    return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.box ?? null;
  }

  /** Outlines a box and shows its tooltip near a point. @param {FlameBox | null} box @param {number} x @param {number} y */
  mark(box, x, y) {
    const { tooltip, element } = this;
    if (box !== this.marked) {
      this.marked = box;
      this.canvas.classList.toggle('sw-pointing', box !== null);
      tooltip.hidden = !box;
      if (box) tooltip.replaceChildren(...FlameText.details(box));
      this.onPoint(box ?? this.zoomed);
      this.redraw();
    }
    if (!box) return;
    const left = Math.max(0, Math.min(x + 14, element.clientWidth - tooltip.offsetWidth - 4));
    const fits = y + 18 + tooltip.offsetHeight <= element.clientHeight;
    tooltip.style.transform = `translate(${left}px, ${fits ? y + 18 : Math.max(0, y - 14 - tooltip.offsetHeight)}px)`;
  }

  redraw() {
    this.frameRequest ||= requestAnimationFrame(() => {
      this.frameRequest = 0;
      this.draw();
    });
  }

  draw() {
    const { canvas, scroller, width } = this;
    const { rowHeight } = FlameCanvas;
    const height = scroller.clientHeight;
    const last = Math.ceil((scroller.scrollTop + height) / rowHeight);
    this.extend(last + 1);
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    canvas.style.width = `${width}px`;
    canvas.style.height = `${height}px`;
    const pen = canvas.getContext('2d');
    if (!pen) return;
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    pen.font = `${style.fontSize} ${style.fontFamily}`;
    pen.textBaseline = 'middle';
    pen.strokeStyle = style.color;
    const look = { dark: FlameText.isDark(), ink: style.color, letter: pen.measureText('m').width };
    for (let depth = Math.floor(scroller.scrollTop / rowHeight); depth < last; depth++) {
      for (const slot of this.rows[depth] ?? []) this.drawSlot(pen, slot, Math.round(depth * rowHeight - scroller.scrollTop), look);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} pen @param {FlameSlot} slot @param {number} y
   * @param {{dark: boolean, ink: string, letter: number}} look
   */
  drawSlot(pen, { box, x, width }, y, { dark, ink, letter }) {
    const height = FlameCanvas.rowHeight - 1;
    const drawn = width - Math.min(1, width / 4);
    const faded = !box || box.depth < this.zoomed.depth || (this.matches !== null && !this.matches[box.fn]);
    pen.globalAlpha = faded ? 0.3 : 1;
    pen.fillStyle = box ? this.colour(box, dark) : 'gray';
    pen.fillRect(x, y, drawn, box ? height : height / 3);
    if (!box) return;
    pen.globalAlpha = faded ? 0.65 : 1;
    const letters = Math.floor((width - 7) / letter);
    if (letters >= 3) {
      pen.fillStyle = ink;
      pen.fillText(FlameText.label(box, letters), x + 4, y + height / 2 + 1, width - 6);
    }
    if (box === this.marked) pen.strokeRect(x + 0.5, y + 0.5, Math.max(drawn - 1, 0.5), height - 1);
  }

  /** @param {FlameBox} box @param {boolean} dark */
  colour(box, dark) {
    const { data, functions } = box.tree.profile;
    if (data.difference) return FlameText.changeColour((box.value - box.base) / (box.weight || 1), dark);
    if (this.matches?.[box.fn]) return dark ? '#a3258c' : '#f78fe0';
    const { kind, shade } = functions[box.fn] ?? { kind: data.kinds[data.kinds.length - 1], shade: 0 };
    return FlameText.kindColour(kind, shade, dark);
  }
}
