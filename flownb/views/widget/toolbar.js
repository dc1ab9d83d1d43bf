// What surrounds the ipycytoscape canvas, and what only the browser can know: the theme, the size and the viewport.
// It follows panels.js and viewport.js. Python sends each slot as escaped HTML. A click on an element with `data-do`
// sends its data attributes to Python, and one with `data-emit` tells the JupyterLab extension.

const SLOTS = ["title", "actions", "notice", "tools", "legend", "tabs", "chart", "minimap", "head", "body"];
const WAITING = "Waiting for the running cell to end";

const SKELETON = `
  <header>
    <div data-slot="title"></div>
    <input type="search" placeholder="Find a task" aria-label="Find a task" spellcheck="false">
    <div data-slot="actions"></div>
  </header>
  <div data-slot="notice" role="status"></div>
  <div class="fnb-busy" role="status" hidden></div>
  <div data-slot="minimap"></div>
  <div class="fnb-controls">
    <span data-slot="tools"></span>
    <button data-zoom="0.8" title="Zoom out (Ctrl+scroll)" aria-label="Zoom out">−</button>
    <button data-zoom="1.25" title="Zoom in (Ctrl+scroll)" aria-label="Zoom in">+</button>
    <button data-zoom="fit" title="Show the whole graph">Fit</button>
  </div>
  <footer><div data-slot="legend"></div><nav data-slot="tabs"></nav></footer>
  <section data-slot="chart"></section>
  <section class="fnb-side"><div data-slot="head"></div><div data-slot="body"></div></section>`;

function connect(cy, { el, model, kept, send, emit, listen, signal }) {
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
  const markInSight = () => markOnMinimap(el, viewport.inSight());
  const sizes = new ResizeObserver(() => {
    followTheme();
    viewport.settle();
    if (container.clientWidth) viewport.keepSelectedInSight();
    markInSight();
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

  cy.on("viewport", markInSight);
  followMinimap(el, (x, y) => viewport.centreOn(x, y), signal);
  listen("change:frame", () => (viewport.settle(), markInSight()));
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
  cy.on("tap", (event) => {
    send({ do: "tap", key: hit(event) });
    if (hit(event) && event.target.hasClass("task")) emit("task", { task: hit(event) });
  });
  root.addEventListener("flownb:select", ({ detail }) => send({ do: "select", task: detail.task }), { signal });
  cy.on("mousemove", (event) => {
    container.style.cursor = hit(event) ? "pointer" : "grab";
    container.title = hit(event) ?? "";
  });
}

/** The kernel answers between cells only, and every message gets a reply. */
function messenger(el, model, listen) {
  const busy = el.querySelector(".fnb-busy");
  const tell = (text) => Object.assign(busy, { textContent: text, hidden: !text });
  const openPanels = () => [...el.querySelectorAll(".fnb-problem, section:not(:empty) > :not(:empty)")];
  let [patience, wereOpen] = [undefined, []];
  function send(message) {
    if (patience === undefined) wereOpen = openPanels();
    patience ??= setTimeout(() => busy.hidden && tell(WAITING), 1000);
    model.send(message);
  }
  listen("msg:custom", () => {
    // Other views of the graph hear the reply too.
    if (patience === undefined) return;
    clearTimeout(patience);
    patience = undefined;
    tell("");
    el.classList.remove("fnb-waiting");
    const bringIntoSight = () => {
      if (openPanels().some((panel) => !wereOpen.includes(panel))) el.parentElement.scrollIntoView({ block: "nearest" });
    };
    requestAnimationFrame(bringIntoSight);
  });
  return {
    send,
    /** For what starts or clears a run. One may wait for the kernel, and further ones are dropped. */
    change(message) {
      if (el.classList.contains("fnb-waiting")) return;
      el.classList.add("fnb-waiting");
      send({ ...message, starts: model.get("starts") });
    },
    interrupt() {
      const kernel = model.widget_manager?.kernel;
      kernel?.interrupt ? kernel.interrupt() : tell("Interrupt the kernel to stop the cell that runs this DAG");
    },
  };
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

  const { send, change, interrupt } = messenger(el, model, listen);
  const emit = (name, detail) =>
    el.dispatchEvent(new CustomEvent(`flownb:${name}`, { bubbles: true, detail: { dag: model.get("dag_id"), ...detail } }));
  el.addEventListener("click", ({ target, detail }) => {
    const { emit: name, task } = target.dataset;
    if (name) return emit(name, { task, jump: true });
    const source = target.closest("[data-do]");
    if (!source) return;
    const { same, interrupts, ...message } = source.dataset;
    if (interrupts !== undefined && detail <= 1) interrupt();
    if (!source.matches(".fnb-change, .fnb-stop")) send(message);
    else if (detail <= 1) source.matches(".fnb-stop") ? send(message) : change(message);
  });
  el.addEventListener("submit", (event) => {
    event.preventDefault();
    const message = { do: event.target.dataset.action, fields: [...new FormData(event.target)] };
    message.do === "submit" ? change(message) : send(message);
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
    if (cy) connect(cy, { el, model, kept, send, emit, listen, signal });
    else setTimeout(seek, delay, Math.min(delay * 1.2, 500));
  };
  seek(4);
  return () => stop.abort();
}

export default () => {
  const kept = { viewport: null };
  return { render: (context) => render(context, kept) };
};
