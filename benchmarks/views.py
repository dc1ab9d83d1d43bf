"""The graph in real JupyterLab and Chromium: the first draw, a colour's delay, and what watching costs a run."""

import itertools
import json
import statistics
import tempfile
import time

from benchmarks.measure import interleaved, report
from tests.browser import Lab

SETUP = """
import json, time, ipycytoscape, ipywidgets
from flownb import DAG, PythonOperator

def shape(size):
    edges = [(i - 10, i) for i in range(10, size)] + [(i - 9, i) for i in range(10, size, 2)]
    return [f"task_{i}" for i in range(size)], [(f"task_{a}", f"task_{b}") for a, b in sorted(edges)]

def make(name, size, seconds=0):
    names, edges = shape(size)
    with DAG(name) as dag:
        for task_id in names:
            PythonOperator(task_id=task_id, python_callable=lambda: time.sleep(seconds))
    for edge in edges:
        dag.add_edge(*edge)
    return dag

def bare(size):
    names, edges = shape(size)
    widget = ipycytoscape.CytoscapeWidget(cytoscape_layout={"name": "preset"})
    widget.cytoscape_style = [*widget.cytoscape_style, {"selector": "node", "style": {"label": "data(id)"}}]
    nodes = [{"data": {"id": name}, "position": {"x": i // 10 * 180, "y": i % 10 * 60}} for i, name in enumerate(names)]
    links = [{"data": {"source": a, "target": b}} for a, b in edges]
    widget.graph.add_graph_from_json({"nodes": nodes, "edges": links}, directed=True)
    return widget

def close_all():
    for widget in list(ipywidgets.widgets.widget._instances.values()):
        widget.close()
"""

CANVAS = "document.querySelector('.custom-widget')?._cyreg?.cy"
DRAWN = f"""nodes => new Promise((resolve) => {{
    const look = () => {{
        const cy = {CANVAS};
        const isWhole = cy && cy.nodes().length >= nodes && cy.edges().length;
        if (isWhole) requestAnimationFrame(() => requestAnimationFrame(resolve));
        else setTimeout(look, 5);
    }};
    look();
}})"""
WATCH = f"""() => {{
    const cy = {CANVAS}, seen = (window.seen = {{}}), waiting = new Set();
    cy.on("class", "node.success", ({{ target }}) => waiting.add(target.data("key")));
    cy.on("render", () => {{
        for (const key of waiting) seen[key] ??= Date.now() / 1000;
        waiting.clear();
    }});
}}"""

names = (f"dag{number}" for number in itertools.count())


def run(notebook, index, source):
    notebook.edit(index, source)
    notebook.run(index)


def reset(notebook, source):
    notebook.command("notebook:clear-all-cell-outputs")
    run(notebook, 2, f"close_all()\n{source}")
    time.sleep(0.5)


def first_draw(notebook, prepare, show, nodes):
    reset(notebook, prepare)
    notebook.edit(1, show)
    start = time.perf_counter()
    notebook.start(1)
    notebook.page.evaluate(DRAWN, nodes)
    return time.perf_counter() - start


def timed_run(notebook, watched, delays):
    """Seconds for 200 tasks of 10 ms. With a graph, `delays` gains each task's wait for its colour."""
    reset(notebook, f"dag = make({next(names)!r}, 200, 0.01)")
    if watched:
        run(notebook, 1, "dag")
        notebook.page.evaluate(DRAWN, 200)
        notebook.page.evaluate(WATCH)
        time.sleep(1)
    source = """began = time.perf_counter(); run = dag.run(); took = time.perf_counter() - began
assert run.state == "success"
open("times.json", "w").write(json.dumps([took, {r.task_id: r.end for r in run.records()}]));"""
    run(notebook, 2, source)
    took, ends = json.loads((notebook.path.parent / "times.json").read_text())
    if watched:
        notebook.page.wait_for_function("Object.keys(window.seen).length === 200")
        delays += [moment - ends[key] for key, moment in notebook.page.evaluate("window.seen").items()]
    return took


def main():
    with tempfile.TemporaryDirectory() as folder, Lab(folder) as lab:
        notebook = lab.open([SETUP, "", ""])
        notebook.page.add_style_tag(content=".jp-CodeCell:first-child { display: none }")
        notebook.run(0)
        draws = {
            "bare ipycytoscape, 200 nodes": lambda: first_draw(notebook, "", "bare(200)", 200),
            "flownb, 200 tasks": lambda: first_draw(notebook, f"dag = make({next(names)!r}, 200)", "dag", 200),
            "flownb, 5,000 tasks": lambda: first_draw(notebook, f"dag = make({next(names)!r}, 5000)", "dag", 150),
        }
        report("From running the cell to the drawn graph", interleaved(draws, 5), "200 tasks within 1.3×")
        delays = []
        runs = {
            "no graph": lambda: timed_run(notebook, False, delays),
            "with its graph on screen": lambda: timed_run(notebook, True, delays),
        }
        report("A run of 200 tasks of 10 ms", interleaved(runs, 3), "within 1.1×")
        median, slow = (statistics.quantiles(delays, n=20)[place] * 1e3 for place in (9, 18))
        print("\nFrom a task's end to its colour on the canvas, in those runs (goal: under 200 ms)")
        print(f"  median {median:.0f} ms, 95th percentile {slow:.0f} ms")


if __name__ == "__main__":
    main()
