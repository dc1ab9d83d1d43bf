"""Seeded random DAG files: trigger rules, branches, failures, retries, mapping, groups, setups and teardowns.

`python -m tests.referee.random_dags FIRST COUNT` compares that many with a real Airflow 3 server, and records its
outcomes. It starts one only for the seeds that are not recorded yet.
"""

import os
import random
import sys
import tempfile
from pathlib import Path

from tests import referee
from tests.referee import recorded

RULES = [
    "all_success",
    "all_failed",
    "all_done",
    "all_done_min_one_success",
    "all_skipped",
    "one_success",
    "one_failed",
    "one_done",
    "none_failed",
    "none_skipped",
    "none_failed_min_one_success",
    "always",
]
RECORDING = "3-random"
ENDINGS = ["ok"] * 7 + ["error", "error", "skip", "skip", "fatal"]
PRELUDE = """\
from datetime import timedelta

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, TaskGroup, task, task_group
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

ERRORS = {"error": ValueError, "skip": AirflowSkipException, "fatal": AirflowFailException}


def end(how):
    if how in ERRORS:
        raise ERRORS[how](how)
    return how


@task
def step(how, after=None):
    return [end(how), after]


@task
def give(how, value):
    end(how)
    return value


@task
def gather(values):
    return None if values is None else list(values)


@task.branch
def branch(chosen):
    return chosen


@task.short_circuit
def gate(go_on):
    return go_on

"""


class Writer:
    """Writes one DAG, a node at a time. Each node follows a few earlier ones, so there is no cycle."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = [f'with DAG("random_{seed}", default_args={{"retry_delay": timedelta(0)}}):']
        self.nodes = []
        self.followers = {}
        self.setups = []

    def source(self):
        kinds = [self.plain] * 6 + [self.branch, self.mapped, self.setup, self.teardown] * 2
        kinds += [self.empty, self.gate, self.group, self.mapped_group]
        for number in range(self.random.randint(4, 8)):
            name, start = f"n{number}", len(self.lines)
            self.random.choice(kinds)(name)
            for earlier in self.random.sample(self.nodes, min(number, self.random.choice([0, 1, 1, 1, 2, 2, 3]))):
                refused = earlier in self.setups and "trigger_rule" in "".join(self.lines[start:])
                if refused and self.random.random() < 0.9:  # Airflow wants all_success after a setup
                    continue
                self.write(f"{earlier} >> {name}")
                if earlier in self.followers:
                    self.followers[earlier].append(name)
            self.nodes.append(name)
        choices = [f"{name.upper()} = {self.choose(options)!r}" for name, options in self.followers.items()]
        return "\n".join([PRELUDE, *choices, "", *self.lines, ""])

    def write(self, line, depth=1):
        self.lines.append("    " * depth + line)

    def choose(self, options):
        return self.random.sample(options, self.random.randint(0, min(2, len(options)))) or None

    def options(self, name, mapped=False):
        text = f"task_id={name!r}"
        if self.random.random() < 0.55:
            text += f", trigger_rule={self.random.choice(RULES[:-1] if mapped else RULES)!r}"
        return text + (", retries=1" if self.random.random() < 0.08 else "")

    def ending(self):
        return repr(self.random.choice(ENDINGS))

    def items(self, name):
        """A literal list of endings, or a task that returns one."""
        items = [self.random.choice(ENDINGS) for _ in range(self.random.choice([0, 1, 2, 2, 3]))]
        if self.random.random() < 0.5:
            return repr(items)
        return f"give.override(task_id='{name}_items')({self.random.choice([self.ending(), repr('ok')])}, {items})"

    def plain(self, name):
        self.write(f"{name} = step.override({self.options(name)})({self.ending()})")

    def empty(self, name):
        self.write(f"{name} = EmptyOperator({self.options(name)})")

    def branch(self, name):
        self.followers[name] = []
        self.write(f"{name} = branch.override({self.options(name)})({name.upper()})")

    def gate(self, name):
        through = f"ignore_downstream_trigger_rules={self.random.random() < 0.5}"
        self.write(f"{name} = gate.override({self.options(name)}, {through})({self.random.random() < 0.3})")

    def mapped(self, name):
        self.write(f"{name} = step.override({self.options(name, mapped=True)}).expand(how={self.items(name)})")
        if self.random.random() < 0.5:
            self.write(f"gather.override({self.options(name + '_all')})({name})")

    def group(self, name):
        self.write(f"with TaskGroup({name!r}) as {name}:")
        first, second = (f"step.override({self.options(inner)})({self.ending()})" for inner in "ab")
        self.write(f"{first}{self.random.choice([' >> ', ', '])}{second}", 2)

    def mapped_group(self, name):
        self.write(f"@task_group(group_id={name!r})")
        self.write(f"def make_{name}(how):")
        self.write(f"first = step.override({self.options('a', mapped=True)})(how)", 2)
        self.write(f"step.override({self.options('b', mapped=True)})({self.ending()}, first)", 2)
        self.write(f"{name} = make_{name}.expand(how={self.items(name)})")

    def setup(self, name):
        self.write(f"{name} = step.override(task_id={name!r})({self.ending()}).as_setup()")
        self.setups.append(name)

    def teardown(self, name):
        setups = f"setups={self.random.choice(self.setups)}, " if self.setups else ""
        fails_run = f"on_failure_fail_dagrun={self.random.random() < 0.3}"
        self.write(f"{name} = step.override(task_id={name!r})({self.ending()}).as_teardown({setups}{fails_run})")


def write(seeds, folder):
    """The files of these seeds, written in `folder`."""
    files = [Path(folder, f"random_{seed}.py") for seed in seeds]
    for seed, file in zip(seeds, files, strict=True):
        file.write_text(Writer(seed).source())
    return files


def main(first, count):
    seeds, known = range(first, first + count), recorded.outcomes(RECORDING)
    outcomes = recorded.from_server(3, [Writer(seed).source() for seed in seeds], known)
    recorded.save(RECORDING, known | outcomes)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FLOWNB_HOME"] = folder
        pairs = list(zip(outcomes.values(), map(referee.on_flownb, write(seeds, folder)), strict=True))
    unforeseen = [line for pair in pairs for line in referee.unforeseen(*pair)]
    refused = sum(bool(there["error"]) for there, _ in pairs)
    different = sum(bool(referee.differences(*pair)) for pair in pairs)
    print(
        *unforeseen, f"The server refused {refused} of {count}. Of the rest, {different} end otherwise here.", sep="\n"
    )
    print("Not all of them said that they might." if unforeseen else "Each of those said that it depends on timing.")
    return bool(unforeseen)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
