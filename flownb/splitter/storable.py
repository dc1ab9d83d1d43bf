"""Whether a variable can be handed from one task to the next."""

from __future__ import annotations

from collections.abc import Sequence

from flownb.splitter.inference import libraries
from flownb.splitter.inference.interpreter import Interpreter
from flownb.splitter.inference.values import UNKNOWN, Kind, Scope, Value
from flownb.splitter.joins import Obstacle
from flownb.splitter.sections import Section


def infer(sections: Sequence[Section]) -> list[Scope]:
    """Give each block its facts, and return the variables at the start of each section and at the end."""
    interpreter, ends = Interpreter(), [Scope()]
    for section in sections:
        for block in section.blocks:
            block.facts = interpreter.run(block.nodes, section.number)
        ends.append(dict(interpreter.state.globals))
    return ends


def from_code(variables: list[Scope]) -> Obstacle:
    """A variable can be stored if the code shows that it holds data."""

    def obstacle(name: str, section: Section) -> str | None:
        value = variables[section.number].get(name, UNKNOWN)
        return (
            None
            if value.is_data or libraries.STORABLE_OBJECT.fullmatch(value.origin)
            else f"{name} {_described(value)}"
        )

    return obstacle


def from_run(types: list[dict[str, str | None]], otherwise: Obstacle) -> Obstacle:
    """A variable can be stored if its value could in a run. `otherwise` is asked about those that weren't tried."""

    def obstacle(name: str, section: Section) -> str | None:
        if name not in types[section.number]:
            return otherwise(name, section)
        found = types[section.number][name]
        return found and f"{name} holds a value of type {found} that can't be stored"

    return obstacle


def _described(value: Value) -> str:
    if value.kind is Kind.DEFINED:
        return "is a function or a class that depends on its section"
    if value.kind is Kind.IMPORTED:
        return f"stands for {value.origin or 'a module'}, which can't be stored"
    if value.kind is Kind.GROUPED:
        return "is a grouping of a table, which can't be stored"
    if value.origin.startswith("class"):
        return "holds an object of one of the notebook's classes, which can't be stored"
    source = value.origin.partition("()")[0].removesuffix(".*").removeprefix("builtins.")
    return f"{f'comes from {source}, and ' * bool(source)}is not known to be data that can be stored"
