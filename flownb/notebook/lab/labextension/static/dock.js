// The graph in the right sidebar. It shows the DAG of the active cell of the current notebook, with that cell's task.

import { linkOf } from "./link.js";
import { widgetView } from "./picture.js";

export class Dock {
  #lab;
  #app;
  #notebooks;
  #panel;
  #view;
  /** The widget that is on show. */
  #modelId;
  /** The DAG that each notebook was last about. */
  #dags = new WeakMap();
  #clicked;

  constructor(lab, app, notebooks) {
    [this.#lab, this.#app, this.#notebooks] = [lab, app, notebooks];
    notebooks.currentChanged.connect(() => this.#follow());
    notebooks.activeCellChanged.connect(() => this.#follow());
  }

  watch(notebook) {
    const link = linkOf(notebook);
    link.addEventListener("change", () => {
      if (Object.keys(link.known.tasks).length) this.#add();
      if (notebook === this.#notebooks.currentWidget) this.#draw();
    });
  }

  contains(node) {
    return Boolean(this.#panel?.node.contains(node));
  }

  /** Empty for the DAG that was declared last. */
  dagFor(notebook) {
    const own = linkOf(notebook).known.dags[notebook.content.activeCell?.model.id];
    return own ?? this.#dags.get(notebook) ?? "";
  }

  open(dag) {
    this.#add();
    if (!this.#panel.isVisible) this.#app.shell.activateById(this.#panel.id);
    this.#follow(dag);
  }

  /** Going to the cell of a task that was clicked must not select another task of that cell. */
  keeping(task, go) {
    this.#clicked = task;
    go();
    this.#clicked = null;
  }

  /** Its tab comes with the first DAG. */
  #add() {
    if (this.#panel) return;
    const { Panel, Widget } = this.#lab.widgets;
    const panel = Object.assign(new Panel(), { id: "flownb-dock", onAfterShow: () => this.#follow() });
    panel.addClass("fnb-docked");
    Object.assign(panel.title, { label: "DAG", caption: "The DAG's graph" });
    const bar = Object.assign(document.createElement("div"), { className: "fnb-dock-bar" });
    bar.innerHTML = `<button class="jp-Button jp-mod-styled">Run stale cells and tasks</button>
      <p>Run a cell that declares a DAG, and its graph appears here.</p>`;
    bar.firstChild.addEventListener("click", () => this.#app.commands.execute("flownb:run-stale"));
    panel.addWidget(new Widget({ node: bar }));
    this.#app.shell.add((this.#panel = panel), "right", { rank: 50 });
  }

  #follow(asked) {
    const notebook = this.#notebooks.currentWidget;
    if (!this.#panel || this.#panel.isHidden) return;
    this.#draw();
    if (!notebook) return;
    const [link, dag] = [linkOf(notebook), asked ?? this.dagFor(notebook)];
    this.#dags.set(notebook, dag);
    if (link.wishes.dock !== dag) {
      link.wishes.dock = dag;
      link.ask();
    }
    const [task] = link.known.tasks[dag]?.[notebook.content.activeCell?.model.id] ?? [];
    const graph = this.#panel.node.querySelector(".fnb-view");
    if (task && !this.#clicked && link.known.graph?.dag === dag) {
      graph?.dispatchEvent(new CustomEvent("flownb:select", { detail: { task } }));
    }
  }

  #draw() {
    const notebook = this.#notebooks.currentWidget;
    const view = notebook && linkOf(notebook).known.graph?.view;
    if (!this.#panel || view?.model_id === this.#modelId) return;
    this.#modelId = view?.model_id;
    this.#view?.dispose();
    this.#view = view && widgetView(notebook.content.rendermime, view);
    if (this.#view) this.#panel.addWidget(this.#view);
  }
}
