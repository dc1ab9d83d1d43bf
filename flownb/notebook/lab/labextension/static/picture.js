// Draws a graph's output. The widget lives in a kernel, so the picture that was saved with it stands in when that is gone.
// Both are drawn, and the style sheet shows the widget if it has come up.

export const WIDGET = "application/vnd.jupyter.widget-view+json";
const GRAPH = "application/vnd.flownb.graph+json";

/** A Lumino widget for the view `{model_id, ...}` of a Jupyter widget, or nothing if those are not installed. */
export function widgetView(rendermime, view) {
  if (!rendermime.getFactory(WIDGET)) return null;
  const renderer = rendermime.createRenderer(WIDGET);
  renderer.renderModel(rendermime.createModel({ data: { [WIDGET]: view }, trusted: true }));
  return renderer;
}

export function pictureFactory({ widgets }, rendermime) {
  class Output extends widgets.Panel {
    #picture = Object.assign(new Image(), { className: "fnb-picture" });
    #live;

    constructor() {
      super();
      this.addClass("fnb-output");
      this.addWidget(new widgets.Widget({ node: this.#picture }));
    }

    async renderModel({ data, trusted }) {
      // In an image an SVG runs no script, so that of an untrusted notebook is shown too.
      this.#picture.src = `data:image/svg+xml,${encodeURIComponent(data["image/svg+xml"])}`;
      this.#picture.alt = `The graph of ${data[GRAPH].dag_id}`;
      this.#picture.title = "A saved picture. Run this cell for the live graph.";
      if (this.#live || !trusted || !data[WIDGET]) return;
      this.#live = widgetView(rendermime, data[WIDGET]);
      if (this.#live) this.addWidget(this.#live);
    }
  }
  return { safe: true, mimeTypes: [GRAPH], createRenderer: () => new Output() };
}
