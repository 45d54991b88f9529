/** Draws the rows that are in view, on a canvas that stays put while a spacer of the graph's height scrolls. */
class FlameCanvas {
  static rowHeight = 19;

  /** @param {FlameBox} root @param {(box: FlameBox) => void} onChoose @param {(box: FlameBox) => void} onPoint */
  constructor(root, onChoose, onPoint) {
    const { element } = FlameDom;
    this.canvas = element('canvas', '');
    this.spacer = element('div', 'sw-spacer', this.canvas);
    this.scroller = Object.assign(element('div', 'sw-scroller', this.spacer), {
      tabIndex: 0, role: 'application', ariaLabel: 'Flame graph. The arrow keys move and Enter zooms.',
    });
    this.tooltip = Object.assign(element('div', 'sw-tooltip'), { hidden: true });
    this.element = element('div', 'sw-graph', this.scroller, this.tooltip);
    this.layout = new FlameLayout(root, 0, null);
    /** The keyboard's cursor. */
    this.selected = root;
    /** @type {FlameBox | null} The box that has the tooltip. */
    this.marked = null;
    this.onPoint = onPoint;
    this.frameRequest = 0;
    this.resizes = new ResizeObserver(() => this.layOut(this.zoomed, this.layout.matches));
    this.resizes.observe(this.scroller);
    for (const type of ['scroll', 'focus', 'blur']) this.scroller.addEventListener(type, () => this.redraw());
    this.listenToPointer(onChoose);
  }

  /** @param {(box: FlameBox) => void} onChoose */
  listenToPointer(onChoose) {
    const { canvas } = this;
    let touched = false;
    /** @type {(event: MouseEvent) => FlameBox | null} */
    const boxAt = ({ offsetX, offsetY }) => this.layout.boxAt(Math.floor((offsetY + this.scroller.scrollTop) / FlameCanvas.rowHeight), offsetX);
    canvas.addEventListener('pointerdown', (event) => (touched = event.pointerType === 'touch'));
    canvas.addEventListener('pointermove', (event) => event.pointerType === 'touch' || this.mark(boxAt(event), event.offsetX, event.offsetY));
    canvas.addEventListener('pointerleave', (event) => event.pointerType === 'touch' || this.mark(null));
    for (const type of ['wheel', 'pointercancel']) canvas.addEventListener(type, () => this.mark(null), { passive: true });
    canvas.addEventListener('click', (event) => {
      const box = boxAt(event);
      // A finger cannot hover, so its first tap only points. The second click of a double one lands on a graph that has moved.
      if (touched && box !== this.marked) this.mark(box, event.offsetX, event.offsetY);
      else if (box && (touched || event.detail < 2)) onChoose(box === this.zoomed ? (box.parent ?? box) : box);
    });
  }

  destroy() {
    this.resizes.disconnect();
    cancelAnimationFrame(this.frameRequest);
  }

  get zoomed() {
    return this.layout.zoomed;
  }

  /** Gives a box the full width. If only the data is new, the view stays where it is. @param {FlameBox} box @param {FlameMatches | null} matches */
  show(box, matches) {
    const moved = box.name !== this.zoomed.name || box.names() !== this.zoomed.names() || box.tree.callersFirst !== this.zoomed.tree.callersFirst;
    this.selected = moved ? box : box.tree.find(this.selected.names());
    this.layOut(box, matches);
    this.mark(null);
    if (moved) this.scrollTo(box, 6);
  }

  /** @param {FlameBox} zoomed @param {FlameMatches | null} matches */
  layOut(zoomed, matches) {
    this.layout = new FlameLayout(zoomed, this.scroller.clientWidth, matches);
    this.reach(0);
    this.redraw();
  }

  /** Makes the rows down to a depth ready to be scrolled to. @param {number} depth */
  reach(depth) {
    this.layout.row(depth);
    this.spacer.style.height = `${this.layout.height * FlameCanvas.rowHeight}px`;
  }

  /** Moves the keyboard's cursor, to a box that is in the zoomed one or above it. @param {FlameBox} box */
  select(box) {
    this.selected = box;
    this.scrollTo(box, 1);
    this.mark(box, this.layout.slotOf(box)?.x, (box.depth + 0.5) * FlameCanvas.rowHeight - this.scroller.scrollTop);
  }

  /** @param {FlameBox} box @param {number} rowsAfter How many rows below it should be in view too. */
  scrollTo(box, rowsAfter) {
    const { scroller } = this;
    const top = box.depth * FlameCanvas.rowHeight;
    this.reach(box.depth + rowsAfter + 1);
    const bottom = top + (rowsAfter + 1) * FlameCanvas.rowHeight;
    scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, bottom - scroller.clientHeight));
  }

  /** Outlines a box and shows its tooltip near a point. @param {FlameBox | null} box */
  mark(box, x = 0, y = 0) {
    const { tooltip, element } = this;
    if (box !== this.marked) {
      this.marked = box;
      this.canvas.classList.toggle('sw-pointing', box !== null);
      tooltip.hidden = !box;
      if (box) tooltip.replaceChildren(...FlameText.details(box, this.zoomed));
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
    const { canvas, scroller, layout } = this;
    const { rowHeight } = FlameCanvas;
    const height = scroller.clientHeight;
    const last = Math.ceil((scroller.scrollTop + height) / rowHeight);
    this.reach(last);
    canvas.width = Math.round(layout.width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    canvas.style.width = `${layout.width}px`;
    canvas.style.height = `${height}px`;
    const pen = canvas.getContext('2d');
    if (!pen) return;
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    pen.font = `${style.fontSize} ${style.fontFamily}`;
    pen.textBaseline = 'middle';
    const cursor = scroller.matches(':focus-visible') ? this.selected : null;
    const look = { dark: FlameTheme.isDark(), ink: style.color, letter: pen.measureText('m').width, cursor };
    for (let depth = Math.floor(scroller.scrollTop / rowHeight); depth < last; depth++) {
      const { slots, ticks } = layout.row(depth);
      const y = Math.round(depth * rowHeight - scroller.scrollTop);
      for (const slot of slots) this.drawSlot(pen, slot, y, look);
      pen.globalAlpha = 1;
      pen.fillStyle = FlameTheme.matchColour(look.dark);
      for (const x of ticks) pen.fillRect(Math.min(x, layout.width - FlameLayout.tickWidth), y, FlameLayout.tickWidth, rowHeight - 1);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} pen @param {FlameSlot} slot @param {number} y
   * @param {{dark: boolean, ink: string, letter: number, cursor: FlameBox | null}} look
   */
  drawSlot(pen, { box, x, width }, y, { dark, ink, letter, cursor }) {
    const { matches, zoomed } = this.layout;
    const height = FlameCanvas.rowHeight - 1;
    const drawn = width - Math.min(1, width / 4);
    const matched = Boolean(box && matches?.has(box));
    const faded = !box || box.depth < zoomed.depth || (matches !== null && !matched);
    pen.globalAlpha = faded ? 0.3 : 1;
    pen.fillStyle = box ? FlameTheme.boxColour(box, matched, dark) : 'gray';
    pen.fillRect(x, y, drawn, box ? height : height / 3);
    if (!box) return;
    pen.globalAlpha = faded ? 0.65 : 1;
    const letters = Math.floor((width - 7) / letter);
    if (letters >= 3) {
      pen.fillStyle = ink;
      pen.fillText(FlameText.label(box, letters), x + 4, y + height / 2 + 1, width - 6);
    }
    /** @type {(colour: string, thickness: number) => void} */
    const outline = (colour, thickness) => {
      Object.assign(pen, { strokeStyle: colour, lineWidth: thickness });
      pen.strokeRect(x + thickness / 2, y + thickness / 2, Math.max(drawn - thickness, 0.5), height - thickness);
    };
    // A difference needs the fill for its own colours.
    if (matched && box.tree.profile.data.difference) outline(FlameTheme.matchColour(dark), 2);
    if (box === cursor || box === this.marked) outline(ink, box === cursor ? 2 : 1);
  }
}
