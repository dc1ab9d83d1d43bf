// Which part of the ipycytoscape canvas is in sight.

const MARGIN = 24;
const LEGIBLE_ZOOM = 0.66;
const HEIGHT = { least: 150, most: 600 };
/** What the window needs for Jupyter's bars and the graph's own, so that the whole widget fits on the screen. */
const BARS = 310;

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

/** Until the user moves it, the viewport follows the drawing. From then on it is theirs, and `kept` remembers it. */
class Viewport {
  constructor(cy, model, kept) {
    Object.assign(this, { cy, model, kept, steering: false });
    cy.on("viewport", () => {
      if (!this.steering) kept.viewport = { zoom: cy.zoom(), pan: { ...cy.pan() } };
    });
  }

  settle() {
    const container = this.cy.container();
    if (!container.clientWidth) return;
    const { width, height, start } = this.model.get("frame");
    const most = clamp(innerHeight - BARS, 2 * HEIGHT.least, HEIGHT.most);
    const zoomIn = (room) => clamp(Math.min((room - 2 * MARGIN) / width, (most - 3 * MARGIN) / height), LEGIBLE_ZOOM, 1);
    // The height goes by the whole widget, so that a panel that opens does not change it.
    const wanted = clamp(Math.ceil(height * zoomIn(container.parentElement.clientWidth)) + 3 * MARGIN, HEIGHT.least, most);
    container.style.setProperty("--fnb-height", `${wanted}px`);
    container.style.setProperty("--fnb-height-beside-panel", `${Math.min(most, 460)}px`);
    this.cy.resize();
    this.steer(this.kept.viewport ?? this.framing(zoomIn(container.clientWidth), start));
  }

  /** Pan no further than it takes, as when a panel has opened over the task that was clicked. */
  keepSelectedInSight() {
    const box = this.cy.nodes(".selected").first().renderedBoundingBox?.();
    if (!box?.w) return;
    const shift = (start, end, room) => Math.max(Math.min(0, room - MARGIN - end), MARGIN / 2 - start);
    const [x, y] = [shift(box.x1, box.x2, this.cy.width()), shift(box.y1, box.y2, this.cy.height())];
    if (x || y) this.cy.panBy({ x, y });
  }

  /** The part in sight, as shares of the drawing: left, top, width and height. */
  inSight() {
    const { width, height } = this.model.get("frame");
    const { x1, y1, w, h } = this.cy.extent();
    return [x1 / width, y1 / height, w / width, h / height];
  }

  /** Go to a point, given as shares of the drawing. */
  centreOn(x, y) {
    const { width, height } = this.model.get("frame");
    this.cy.viewport(this.framing(this.cy.zoom(), [x * width, y * height, 0, 0]));
  }

  /** Centre the drawing on each axis where it fits; on the others, go to the box `[x, y, width, height]`. */
  framing(zoom, [x, y, boxWidth, boxHeight]) {
    const { width, height } = this.model.get("frame");
    const along = (room, size, middle) =>
      size * zoom <= room - MARGIN
        ? (room - size * zoom) / 2
        : clamp(room / 2 - middle * zoom, room - MARGIN - size * zoom, MARGIN);
    const [roomX, roomY] = [this.cy.width(), this.cy.height() - MARGIN];
    const middleX = x + Math.min(boxWidth, roomX / zoom - 2 * MARGIN) / 2;
    const middleY = y + Math.min(boxHeight, roomY / zoom - 2 * MARGIN) / 2;
    return { zoom, pan: { x: along(roomX, width, middleX), y: along(roomY, height, middleY) } };
  }

  steer(viewport) {
    this.steering = true;
    this.cy.viewport({ zoom: viewport.zoom, pan: { ...viewport.pan } });
    this.steering = false;
  }

  reveal(box) {
    if (!box) this.kept.viewport = null;
    if (!this.kept.viewport) return this.settle();
    this.cy.viewport(this.framing(Math.max(this.cy.zoom(), LEGIBLE_ZOOM), box));
  }

  fit() {
    const { width, height, start } = this.model.get("frame");
    const zoom = Math.min(1, (this.cy.width() - 2 * MARGIN) / width, (this.cy.height() - 3 * MARGIN) / height);
    this.cy.viewport(this.framing(Math.max(zoom, this.cy.minZoom()), start));
  }

  zoomBy(factor, x = this.cy.width() / 2, y = this.cy.height() / 2) {
    this.cy.zoom({ level: this.cy.zoom() * factor, renderedPosition: { x, y } });
  }

  /** A plain scroll is the notebook's. Ctrl+scroll and a pinch zoom, and a sideways scroll pans. */
  wheel(event) {
    if (event.ctrlKey || event.metaKey) {
      const corner = this.cy.container().getBoundingClientRect();
      const factor = Math.exp(-clamp(event.deltaY, -25, 25) / 120);
      this.zoomBy(factor, event.clientX - corner.left, event.clientY - corner.top);
    } else if (Math.abs(event.deltaX) > 2 * Math.abs(event.deltaY)) {
      this.cy.panBy({ x: -event.deltaX, y: 0 });
    } else {
      return;
    }
    event.preventDefault();
  }
}
