// Draws a graph's output. The widget lives in a kernel, so the picture that was saved with it stands in when that is gone.
// Both are drawn, and the style sheet shows the widget if it has come up.

export const WIDGET = "application/vnd.jupyter.widget-view+json";
const GRAPH = "application/vnd.flownb.graph+json";
/** In milliseconds: how long after a change the pictures are drawn again, and the longest that a save waits for that. */
const [PAUSE, PATIENCE] = [2000, 1000];

/** A Lumino widget for the view `{model_id, ...}` of a Jupyter widget. */
export function widgetView(rendermime, view) {
  const renderer = rendermime.createRenderer(WIDGET);
  renderer.renderModel(rendermime.createModel({ data: { [WIDGET]: view }, trusted: true }));
  return renderer;
}

/** `rendermime` is a notebook's copy of the application's `common` renderers. */
export function pictureFactory({ widgets }, rendermime, common) {
  class Output extends widgets.Panel {
    #picture = Object.assign(new Image(), { className: "fnb-picture" });
    #isStarted = false;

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
      if (trusted && data[WIDGET] && !this.#isStarted) this.#start(data[WIDGET]);
    }

    /** A notebook gets a renderer for widgets once its kernel is known, and nothing announces that. */
    async #start(view) {
      this.#isStarted = true;
      while (!this.isDisposed && rendermime.getFactory(WIDGET) === common.getFactory(WIDGET)) {
        await new Promise((done) => setTimeout(done, 200));
      }
      if (!this.isDisposed) this.addWidget(widgetView(rendermime, view));
    }
  }
  return { safe: true, mimeTypes: [GRAPH], createRenderer: () => new Output() };
}

/** A graph follows its DAG long after its cell has run, and so must the picture that is saved for it. */
export function keepPicturesCurrent(context, link) {
  let timer;
  const redraw = async () => {
    clearTimeout(timer);
    const ids = [...graphOutputs(context)].map(({ id }) => id);
    const pictures = ids.length && (await link.ask({ pictures: ids }))?.pictures;
    for (const { outputs, index, id } of pictures ? [...graphOutputs(context)] : []) {
      const output = outputs.get(index).toJSON();
      if (pictures[id] && pictures[id]["image/svg+xml"] !== output.data["image/svg+xml"]) {
        outputs.set(index, { ...output, data: { ...output.data, ...pictures[id] } });
      }
    }
  };
  let drawn;
  link.addEventListener("change", () => {
    const now = JSON.stringify([link.known.tasks, link.known.badges, link.cellsRun]);
    if (now === drawn) return;
    drawn = now;
    clearTimeout(timer);
    timer = setTimeout(redraw, PAUSE);
  });
  // A save has no hook that can wait.
  const save = context.save.bind(context);
  context.save = async () => {
    if (context.sessionContext.session?.kernel?.status === "idle") {
      await Promise.race([redraw(), new Promise((done) => setTimeout(done, PATIENCE))]);
    }
    return save();
  };
}

function* graphOutputs(context) {
  for (const { outputs } of context.isDisposed ? [] : context.model.cells) {
    for (let index = 0; index < (outputs?.length ?? 0); index++) {
      const { data } = outputs.get(index);
      if (data[GRAPH] && data[WIDGET]) yield { outputs, index, id: data[WIDGET].model_id };
    }
  }
}
