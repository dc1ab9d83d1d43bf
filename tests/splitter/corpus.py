"""Splits other people's notebooks, and compares what each statement gives with what it gave in the original.

    python -m tests.splitter.corpus RESULTS NOTEBOOK...

It runs their code, so cut it off from the network, and give it copies. RESULTS is a folder that keeps the originals'
results for the next time. The pipeline is run three ways: cell by cell in IPython, from its file, and as the exported
file with a process for each task.
"""

import ast
import builtins
import json
import multiprocessing
import os
import resource
import statistics
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import flownb
from flownb.source.cells import read_cells
from flownb.source.magic_lines import identifier
from flownb.source.task_cells.compiling import SHOWN
from tests.splitter import probes

PRELOADED = [
    *("pandas", "pyarrow.parquet", "matplotlib.pyplot", "seaborn", "sklearn.ensemble", "statsmodels.api", "IPython"),
    *("flownb.notebook.extension", "flownb.exporter.pipeline", "flownb.splitter.pipeline"),
]
DAG = "split_analysis"


def in_new_process(folder, results, function, *arguments):
    """What the function returns, and what the probes recorded meanwhile."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    records = results / "probes.jsonl"
    records.write_text("")
    with ProcessPoolExecutor(1, context) as pool:
        returned = pool.submit(_call, folder, results, function, arguments).result()
    return returned, [json.loads(line) for line in records.read_text().splitlines()]


def _call(folder, results, function, arguments):
    import numpy

    numpy.random.seed()  # Each fork would otherwise draw the same numbers.
    os.environ.update(FLOWNB_HOME=str(results / "home"), PROBES=str(results / "probes.jsonl"))
    os.chdir(folder)
    sys.path.insert(0, str(folder))
    sys.modules["probes"] = probes
    sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    warnings.simplefilter("ignore")
    probes.listen()
    try:
        return function(*arguments)
    except Exception as error:
        raise RuntimeError(f"{function.__name__}: {type(error).__name__}: {error}") from None


def run_all(path, transformer=None):
    from IPython.core.interactiveshell import InteractiveShell
    from matplotlib import pyplot
    from traitlets.config import Config

    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.register_magic_function(lambda line: None, "line", "matplotlib")
    shell.ast_transformers += [transformer] if transformer else []
    for cell in read_cells(path):
        if cell.kind == "code":
            result = shell.run_cell(cell.source, store_history=True)
            if error := result.error_before_exec or result.error_in_exec:
                raise RuntimeError(f"cell {cell.number}: {error!r}")
            pyplot.close("all")


def original(path, seconds):
    """Gives the text of each statement by its key."""
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    texts = {}

    class Probing(ast.NodeTransformer):
        def visit_Module(self, node):
            texts.update({key: ast.unparse(each) for each in node.body if (key := probes.key_of(each))})
            return ast.Module(probes.probed(node.body, texts), [])

    run_all(path, Probing())
    return texts


def with_probes(tree, keys, tasks):
    names = {f"{identifier(task)}{suffix}" for task in tasks for suffix in ("", "_task")}
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name in names:
            node.body = probes.in_task(node.body, keys, SHOWN)
    return ast.fix_missing_locations(tree)


def _probe_tasks(keys, tasks):
    plain = builtins.compile

    def compiling(source, *arguments, **options):
        return plain(with_probes(source, keys, tasks) if type(source) is ast.Module else source, *arguments, **options)

    builtins.compile = compiling


def split(path, target):
    report = flownb.split(path, target, dag=DAG, force=True)
    return [task.task_id for task in report.tasks], repr(report)


def export(path):
    """Gives the number of lines that had to be marked."""
    flownb.mark(path, skip=True)
    flownb.export(path, path.with_suffix(".py"), force=True)
    return path.read_text().count("# flownb: skip")


def in_ipython(path, keys, tasks):
    _probe_tasks(keys, tasks)
    run_all(path)


def from_file(path, keys, tasks):
    _probe_tasks(keys, tasks)
    run = flownb.load(path)[DAG].run("2025-03-10")
    assert run.state == "success", run.summary()


def one_task(path, keys, tasks, task):
    _probe_tasks(keys, tasks)
    instance = flownb.load(path)[DAG].test_task(task, "2025-03-11")
    assert instance.state == "success", instance.error


def expected_of(path, results, name="original", seconds=60):
    """The statements' texts, and their records. Kept in `results`."""
    if not (saved := results / f"{name}.json").exists():
        saved.write_text(json.dumps(in_new_process(path.parent, results, original, path, seconds)))
    return json.loads(saved.read_text())


def differences(records, expected, texts, in_order=False):
    """Each statement whose record is none of the original's for it. With `in_order`, each of those counts once."""
    known = {}
    for key, marks in _merged(expected, texts):
        known.setdefault(key, []).append(marks)
    found = []
    for key, marks in _merged(records, texts):
        # A task lacks the variables that it doesn't read, such as one that a comprehension's hides.
        wrong = [
            {name for name, mark in each.items() if mark and marks.get(name, name[0] != "(" and mark) != mark}
            | {name for name in marks.keys() - each.keys() if name[0] == "("}
            for each in known[key]
        ]
        if all(wrong):
            found.append(f"{sorted(min(wrong, key=len, default=()))} in {texts[key][:100]!r}")
        elif in_order:
            del known[key][: wrong.index(set()) + 1]
    return found


def _merged(records, texts):
    """Export writes a cell's last line `x` as `print(x)`. Where the original has both, only their variables count."""
    keys = {text: key for key, text in texts.items()}
    same = {keys[f"print({text})"]: key for key, text in texts.items() if f"print({text})" in keys}
    for key, marks in records:
        is_either = key in same or key in same.values()
        yield same.get(key, key), {name: mark for name, mark in marks.items() if not (is_either and name[0] == "(")}


def repeatable(path, results, expected, name="again"):
    """Without what differs between two runs of the original: unseeded random numbers and the clock."""
    _, again = expected_of(path, results, name)
    return [
        (key, {name: mark if other.get(name) == mark else None for name, mark in marks.items()})
        for (key, marks), (_, other) in zip(expected, again, strict=True)
    ]


def judge(path, results):
    def step(function, *arguments):
        return in_new_process(path.parent, results, function, *arguments)

    texts, expected = expected_of(path, results)
    pipeline, keys = path.with_name(f"{results.name}_pipeline.ipynb"), set(texts)
    exported = pipeline.with_suffix(".py")
    outcome = {"notebook": str(path), "tasks": 0, "marks": None, "refused": None, "differs": []}
    try:
        tasks, outcome["report"] = step(split, path, pipeline)[0]
        outcome |= {"tasks": len(tasks), "task_ids": tasks, "marks": step(export, pipeline)[0]}
        ways = {
            "IPython": step(in_ipython, pipeline, keys, tasks)[1],
            "run": step(from_file, pipeline, keys, tasks)[1],
            "export": [each for task in tasks for each in step(one_task, exported, keys, tasks, task)[1]],
        }
    except RuntimeError as error:
        return outcome | {"refused": str(error)}
    for name in ("again", "third", "fourth", "fifth"):  # Two runs may number a few clusters alike by chance.
        if any(differences(records, expected, texts, way == "export") for way, records in ways.items()):
            expected = repeatable(path, results, expected, name)
    for way, records in ways.items():
        outcome["differs"] += [f"{way}: {each}" for each in differences(records, expected, texts, way == "export")]
    return outcome | {"statements": len(expected), "compared": {way: len(each) for way, each in ways.items()}}


def results_for(path, folder):
    results = folder / f"nb_{probes.key_of(ast.Constant(str(path)))[:6]}"
    results.mkdir(parents=True, exist_ok=True)
    return results


def main(folder, *notebooks):
    os.environ.update(MPLBACKEND="Agg", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", PYTHONHASHSEED="0")
    outcomes = []
    for path in (Path(each).resolve() for each in notebooks):
        results = results_for(path, Path(folder).resolve())
        outcomes.append(outcome := judge(path, results))
        (results / "outcome.json").write_text(json.dumps(outcome, indent=1))
        verdict = outcome["refused"] or outcome["differs"][:3] or outcome["compared"]
        print(f"{results.name} {path.name}: {outcome['tasks']} tasks, {outcome['marks']} marks: {verdict}", flush=True)
    same = sum(not (each["refused"] or each["differs"]) for each in outcomes)
    print(f"{same} of {len(outcomes)} give the same results, and {sum(bool(o['differs']) for o in outcomes)} differ.")
    print(f"The median notebook has {statistics.median(each['tasks'] for each in outcomes)} tasks.")


if __name__ == "__main__":
    from tests.splitter import corpus  # A new process finds its functions under this name.

    corpus.main(*sys.argv[1:])
