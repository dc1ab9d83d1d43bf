// "Run Stale Cells and Tasks": each cell that the kernel names, from the top, and then the tasks with no fresh result.

import { linkOf } from "./link.js";

/** A cell may have to run again after another has. One that is named more often than this is not put right by running. */
const MOST_RUNS = 3;

export async function runStale({ apputils, notebook }, panel, dag) {
  const say = (type, text) => apputils.Notification.emit(text, type, { autoClose: type === "info" ? 4000 : 15000 });
  const link = linkOf(panel);
  const runs = new Map();
  for (;;) {
    const answer = await link.ask();
    if (!answer || !Object.keys(link.known.tasks).length) {
      return say("warning", "This kernel has no DAG yet. Run the notebook as far as the cell that declares one.");
    }
    if (!answer.to_run.length) break;
    const [id, , why] = answer.to_run[0];
    runs.set(id, (runs.get(id) ?? 0) + 1);
    const cell = panel.content.widgets.find((each) => each.model.id === id);
    if (!cell || runs.get(id) > MOST_RUNS) return say("warning", why);
    if (!(await notebook.NotebookActions.runCells(panel.content, [cell], panel.sessionContext))) {
      panel.content.activeCellIndex = panel.content.widgets.indexOf(cell);
      panel.content.scrollToCell(cell);
      return say("error", "A cell failed, so no task was run.");
    }
  }
  const { said, error } = (await link.ask({ run_stale: dag })) ?? {};
  if (error || said) say(error ? "error" : "info", error ?? said);
}
