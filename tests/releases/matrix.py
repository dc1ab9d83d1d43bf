"""Exports every conformance case and tutorial, and loads each export on the releases that it is for.

`python -m tests.releases.matrix [WORD…]` does the cases that have one of the words in their name, or all of them. It
records the outcomes in outcomes.json, and exits 1 if a release could not load an export.
"""

import ast
import json
import os
import re
import shutil
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from flownb.airflow_names.detect import imported
from flownb.compat.loader.load import load_source
from flownb.exporter.draft import ALLOWABLE, load_dags, make_files, read_source
from flownb.exporter.verify import parsing
from flownb.model import strictness
from flownb.model.errors import FlownbError
from flownb.model.releases import RELEASES, Target
from tests import environments
from tests.referee import recorded

OUTCOMES = Path(__file__).with_name("outcomes.json")
NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
NOT_IN_PROVIDER = re.compile(r"(?:name '(\w+)' from|module named) '(airflow\.providers\.(?!standard)[\w.]+)'")
OWN_CASES = Path(__file__).with_name("cases")
LOADS = "loads"
#: One defines no DAG. The other needs Cosmos, whose listener makes Airflow refuse one of the cases.
LEFT_OUT = ("08-pull-a-failed-run", "09-dbt-with-cosmos")


class Case(NamedTuple):
    """`text` is a DAG file or a notebook, and `version` the major version that it is exported for."""

    name: str
    version: int
    text: str

    def save(self):
        path = Path("source.ipynb" if self.name.startswith("tutorial") else "source.py").absolute()
        path.write_text(self.text)
        return path


class Exported(NamedTuple):
    text: str
    tasks: dict

    def imports(self):
        """Those from Airflow."""
        statements = [node for node in ast.walk(ast.parse(self.text)) if isinstance(node, ast.Import | ast.ImportFrom)]
        return sorted({path for path in imported(statements) if path.startswith("airflow")})


def cases():
    tutorials = [path for path in sorted(NOTEBOOKS.glob("[0-9]*.ipynb")) if path.stem not in LEFT_OUT]
    for version in (2, 3):
        yield from (Case(f"tutorial {path.stem}", version, path.read_text()) for path in tutorials)
        yield from (Case(path.stem, version, path.read_text()) for path in sorted(OWN_CASES.glob("*.py")))
        yield from (Case(f"case {name}", version, text) for name, text in recorded.runs(version).items())
        known = recorded.outcomes(version)
        for line, text in recorded.definitions(version).items():
            if (outcome := known.get(recorded.fingerprint(text))) and outcome["dags"] and not outcome["error"]:
                yield Case(f"definition {line}", version, text)


def export(case, target):
    """The export, or why it is refused. It is loaded here and not in a fresh process, which would take hours."""
    path = case.save()
    try:
        written_for = case.version if case.name.startswith(("case", "definition")) else None
        made = make_files(load_dags(read_source(path, allow=ALLOWABLE), written_for, target), "export.py")
        with strictness.objecting(strictness.refuse, Target.named(target)):
            dags = load_source(made.text, path, airflow=target)
    except FlownbError as error:
        return "refused: " + re.sub(r"^.*?line \d+:( \w+Error:| BadArgument:)? ", "", str(error)).split(". ")[0]
    return Exported(made.text.partition("\n")[2], {name: set(dag.task_dict) for name, dag in dags.items()})


def exports(case):
    """By target. A definition is exported for single releases only if that may lift a refusal."""
    found = {str(case.version): export(case, case.version)}
    if not case.name.startswith("definition") or isinstance(found[str(case.version)], str):
        found |= {release: export(case, release) for release in Target.named(case.version).releases}
    return found


def load_everywhere(made):
    """For each text that is meant for a release, what that release makes of it."""
    texts = {(each.text, release) for (_, target), each in made.items() for release in Target.named(target).releases}
    files = {text: Path(f"export_{number}.py").absolute() for number, text in enumerate({text for text, _ in texts})}
    for text, path in files.items():
        path.write_text(text)
    found = {}
    for release in RELEASES:
        if wanted := [text for text, meant in texts if meant == release]:
            patient = {"AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "0"}
            answers = parsing.parse(environments.release(release), [files[text] for text in wanted], [], patient)
            found |= {(text, release): answer for text, answer in zip(wanted, answers, strict=True)}
    return found


def verdict(exported, target, answers):
    for release in Target.named(target).releases:
        answer = answers[exported.text, release]
        if lacking := NOT_IN_PROVIDER.search(answer["error"]):
            return f"needs a later provider than {release} came with, for {lacking[1] or lacking[2]}"
        if answer["error"] or {name: set(ids) for name, ids in answer["upstream"].items()} != exported.tasks:
            return f"FAILS on {release}: {answer['error'].strip()[-300:] or 'other tasks'}"
    return LOADS


def record(words):
    chosen = [case for case in cases() if not words or any(word in case.name for word in words)]
    results = {(case, target): each for case in chosen for target, each in exports(case).items()}
    made = {key: each for key, each in results.items() if isinstance(each, Exported)}
    answers = load_everywhere(made)
    known = {case.name for case in cases()}
    outcomes = {name: each for name, each in json.loads(OUTCOMES.read_text()).items() if name in known}
    outcomes |= {case.name: {} for case in chosen}
    for (case, target), each in results.items():
        outcomes[case.name][target] = verdict(each, target, answers) if isinstance(each, Exported) else each
        if isinstance(each, Exported) and target == str(case.version) and not case.name.startswith("definition"):
            outcomes[case.name][f"imports for {target}"] = " ".join(each.imports())
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in sorted(outcomes.items()))
    OUTCOMES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return outcomes


def main(words):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ.update(recorded.ENVIRONMENT, FLOWNB_HOME=f"{folder}/.flownb")
        shutil.copy(NOTEBOOKS / "region-report.ipynb", folder)
        outcomes = record(words)
    verdicts = [
        (name, target, text) for name, each in outcomes.items() for target, text in each.items() if target[0].isdigit()
    ]
    print(*(f"{name}, for {target}: {text}" for name, target, text in verdicts if "FAILS" in text), sep="\n")
    print(dict(Counter(text.split()[0].rstrip(":") for _, _, text in verdicts)))
    return any("FAILS" in text for _, _, text in verdicts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
