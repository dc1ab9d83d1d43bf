// What surrounds the ipycytoscape canvas, and what only the browser can know: the theme, the size and the viewport.
// `fill` and `isDark` come from panels.js. Python sends each slot as escaped HTML.
// An element with `data-do` sends its data attributes back when clicked.

const SLOTS = ["title", "actions", "notice", "tools", "legend", "tabs", "head", "body"];
const MARGIN = 24;
const LEGIBLE_ZOOM = 0.66;
const HEIGHT = { least: 150, most: 600 };

const SKELETON = `
  <header>
    <div data-slot="title"></div>
    <input type="search" placeholder="Find a task" aria-label="Find a task" spellcheck="false">
    <div data-slot="actions"></div>
  </header>
  <div data-slot="notice" role="status"></div>
  <div class="fnb-controls">
    <span class="fnb-busy" hidden>Waiting for the running cell to end</span>
    <span data-slot="tools"></span>
    <button data-zoom="0.8" title="Zoom out (Ctrl+scroll)" aria-label="Zoom out">−</button>
    <button data-zoom="1.25" title="Zoom in (Ctrl+scroll)" aria-label="Zoom in">+</button>
    <button data-zoom="fit" title="Show the whole graph">Fit</button>
  </div>
  <footer><div data-slot="legend"></div><nav data-slot="tabs"></nav></footer>
  <section><div data-slot="head"></div><div data-slot="body"></div></section>`;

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
    const across = (container.clientWidth - 2 * MARGIN) / width;
    const zoom = clamp(Math.min(across, (HEIGHT.most - 3 * MARGIN) / height), LEGIBLE_ZOOM, 1);
    const wanted = clamp(Math.ceil(height * zoom) + 3 * MARGIN, HEIGHT.least, HEIGHT.most);
    container.style.setProperty("--fnb-height", `${wanted}px`);
    this.cy.resize();
    this.steer(this.kept.viewport ?? this.framing(zoom, start));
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

function connect(cy, { el, model, kept, send, listen, signal }) {
  const container = cy.container();
  const root = el.closest(".fnb-view");
  const viewport = new Viewport(cy, model, kept);
  let theme = "light";
  const followTheme = () => {
    const now = root.isConnected && isDark(root.parentElement) ? "dark" : "light";
    if (now !== theme && root.isConnected) cy.style(model.get("stylesheets")[(theme = now)]);
    root.dataset.theme = theme;
  };
  const themes = new MutationObserver(() => [0, 500].forEach((delay) => setTimeout(followTheme, delay)));
  themes.observe(document.body, { attributes: true });
  let width = 0;
  const sizes = new ResizeObserver(() => {
    if (container.clientWidth === width) return;
    width = container.clientWidth;
    followTheme();
    viewport.settle();
  });
  sizes.observe(container);
  signal.addEventListener("abort", () => {
    themes.disconnect();
    sizes.disconnect();
    // ipycytoscape goes on updating a canvas that has left the page, so make that cost next to nothing.
    cy.removeAllListeners();
    cy.unmount();
    cy.startBatch();
  });

  listen("change:frame", () => viewport.settle());
  listen("msg:custom", (message) => "reveal" in message && viewport.reveal(message.reveal));
  const press = ({ target }) => {
    const zoom = target.dataset.zoom;
    if (zoom) zoom === "fit" ? viewport.fit() : viewport.zoomBy(Number(zoom));
  };
  el.addEventListener("click", press, { signal });
  container.addEventListener("wheel", (event) => viewport.wheel(event), { signal, passive: false });
  // Cytoscape remembers where it is on the page, which changes whenever a cell above it grows.
  container.addEventListener("pointerdown", () => cy.resize(), { signal, capture: true });
  container.addEventListener("pointerenter", () => cy.resize(), { signal });

  const hit = ({ target, position }) => {
    if (target === cy || !target.data("decoration")) return null;
    const inside = target.hasClass("group") && position.y > target.position("y") - target.data("h") / 2 + 30;
    return inside ? null : target.data("key");
  };
  cy.on("tap", (event) => send({ do: "tap", key: hit(event) }));
  cy.on("mousemove", (event) => {
    container.style.cursor = hit(event) ? "pointer" : "grab";
    container.title = hit(event) ?? "";
  });
}

function render({ model, el }, kept) {
  const stop = new AbortController();
  const { signal } = stop;
  const listen = (name, handler) => {
    model.on(name, handler);
    signal.addEventListener("abort", () => model.off(name, handler));
  };
  el.classList.add("fnb-ui");
  el.innerHTML = SKELETON;
  for (const name of SLOTS) {
    const update = () => fill(el.querySelector(`[data-slot=${name}]`), model.get(name));
    listen(`change:${name}`, update);
    update();
  }

  const busy = el.querySelector(".fnb-busy");
  let patience;
  const send = (message) => {
    patience ??= setTimeout(() => (busy.hidden = false), 1500);
    model.send(message);
  };
  listen("msg:custom", () => {
    clearTimeout(patience);
    patience = undefined;
    busy.hidden = true;
  });
  el.addEventListener("click", (event) => {
    const source = event.target.closest("[data-do]");
    const { same, ...message } = source?.dataset ?? {};
    if (source) send(message);
  });
  el.addEventListener("submit", (event) => {
    event.preventDefault();
    send({ do: "submit", fields: [...new FormData(event.target)] });
  });
  const search = el.querySelector("[type=search]");
  let typing;
  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => send({ do: "search", text: search.value }), 200);
  });
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    clearTimeout(typing);
    send({ do: "search", text: search.value, step: true });
  });

  // The canvas is a sibling widget, which starts Cytoscape in its own time.
  const seek = (delay) => {
    if (signal.aborted) return;
    const cy = el.closest(".fnb-view")?.querySelector(".custom-widget")?._cyreg?.cy;
    if (cy) connect(cy, { el, model, kept, send, listen, signal });
    else setTimeout(seek, delay, Math.min(delay * 1.2, 500));
  };
  seek(4);
  return () => stop.abort();
}

export default () => {
  const kept = { viewport: null };
  return { render: (context) => render(context, kept) };
};
