// Joins the parts to each notebook, and answers the graph's events. `lab` holds JupyterLab's packages.

import { showBadges } from "./badges.js";
import { Dock } from "./dock.js";
import { linkOf } from "./link.js";
import { keepPicturesCurrent, pictureFactory } from "./picture.js";
import { runStale } from "./stale.js";

export const plugin = (lab) => ({
  id: "flownb:notebook",
  description: "Keeps flownb's DAGs in step with the notebook on screen.",
  autoStart: true,
  requires: [lab.notebook.INotebookTracker, lab.rendermime.IRenderMimeRegistry],
  optional: [lab.apputils.ICommandPalette],
  activate(app, notebooks, renderers, palette) {
    const dock = new Dock(lab, app, notebooks);
    const join = (panel) => {
      // The lowest rank wins, and that of a widget is -10.
      panel.content.rendermime.addFactory(pictureFactory(lab, panel.content.rendermime, renderers), -20);
      keepPicturesCurrent(panel.context, linkOf(panel));
      showBadges(panel, linkOf(panel));
      dock.watch(panel);
    };
    notebooks.forEach(join);
    notebooks.widgetAdded.connect((_, panel) => join(panel));
    addCommands(lab, app, notebooks, palette, dock);
    answerGraphs(notebooks, dock);
    document.body.dataset.flownb = "";
  },
});

function addCommands(lab, app, notebooks, palette, dock) {
  const commands = {
    "flownb:dock": { label: "Dock the DAG's Graph", execute: () => dock.open() },
    "flownb:run-stale": {
      label: "Run Stale Cells and Tasks",
      execute: () => runStale(lab, notebooks.currentWidget, dock.dagFor(notebooks.currentWidget)),
    },
  };
  for (const [command, options] of Object.entries(commands)) {
    app.commands.addCommand(command, { ...options, isEnabled: () => Boolean(notebooks.currentWidget) });
    palette?.addItem({ command, category: "flownb" });
  }
  app.commands.addKeyBinding({ command: "flownb:run-stale", keys: ["Accel Alt Enter"], selector: ".jp-Notebook" });
}

function answerGraphs(notebooks, dock) {
  const on = (type, answer) =>
    document.addEventListener(type, (event) => {
      const isDocked = dock.contains(event.target);
      const panel = isDocked ? notebooks.currentWidget : notebooks.find((each) => each.node.contains(event.target));
      if (panel) answer(panel, event, isDocked);
    });
  on("flownb:dock", (_, { detail }) => dock.open(detail.dag));
  // Jumping from a graph in a cell's output scrolls that graph away, so there it takes more than a click.
  on("flownb:task", (panel, { detail }, isDocked) => {
    if (isDocked || detail.jump) dock.keeping(detail.task, () => goToCell(panel, detail));
  });
  // A button of the graph must act on the cells as they are now.
  on("pointerdown", (panel, { target }) => target.closest(".fnb-view") && linkOf(panel).flush());
}

function goToCell(panel, { dag, task }) {
  const byCell = linkOf(panel).known.tasks[dag] ?? {};
  const index = panel.content.widgets.findIndex((cell) => byCell[cell.model.id]?.includes(task));
  if (index < 0) return;
  panel.content.deselectAll();
  panel.content.activeCellIndex = index;
  panel.content.scrollToItem(index, "center");
}
