"""Run by real Airflow's Python: `python parse_script.py QUESTION ANSWER`. It parses many DAG files in one process."""

import json
import runpy
import sys
from pathlib import Path


def main(question: str, answer: str) -> None:
    asked = json.loads(Path(question).read_text())
    parse = runpy.run_path(str(Path(__file__).with_name("airflow_script.py")))["parse"]
    sys.dont_write_bytecode = True
    sys.path += asked["folders"]
    Path(answer).write_text(json.dumps([parse(file)[1] for file in asked["files"]]))


if __name__ == "__main__":
    main(*sys.argv[1:])
