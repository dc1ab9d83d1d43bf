"""Params: a DAG's inputs, with defaults and JSON Schema rules, which a run's conf overrides."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterator, Mapping, MutableMapping
from enum import Enum
from typing import Any

from flownb.model.errors import BadArgument, ParamValidationError


class _Unset(Enum):
    NOTSET = "NOTSET"


NOTSET: Any = _Unset.NOTSET
#: What both Airflows check. jsonschema knows more formats here, since Jupyter installs its extras.
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_FORMATS = ("date", "email", "idn-email", "idn-hostname", "ipv4", "ipv6", "regex", "time", "uuid")


class Resolvable:
    """An argument that stands for a value known only when the task runs."""

    def resolve(self, context: Mapping[str, Any]) -> Any:
        raise NotImplementedError


class literal(Resolvable):
    """Keep a templated argument as it is: `bash_command=literal("docker inspect -f {{.Id}} web")`."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def resolve(self, context: Mapping[str, Any]) -> Any:
        return self.value


class Param:
    """A default with rules. Keyword arguments are JSON Schema: `Param(3, type="integer", minimum=1)`."""

    def __init__(self, default: Any = NOTSET, description: str | None = None, **kwargs: Any) -> None:
        self.value = default
        self.description = description
        self.schema: dict[str, Any] = kwargs.get("schema", kwargs)

    @property
    def has_value(self) -> bool:
        return self.value is not NOTSET and self.value is not None

    def resolve(self, value: Any = NOTSET, suppress_exception: bool = False) -> Any:
        """`value`, else the default, once it has passed the rules."""
        value = self.value if value is NOTSET else value
        problem = self._problem(value)
        if problem and not suppress_exception:
            raise ParamValidationError(problem)
        return None if problem else value

    def _problem(self, value: Any, formats: tuple[str, ...] = ()) -> str | None:
        if value is NOTSET:
            return "it has no default, so the run's conf must give it"
        if not self.schema:
            return None
        import jsonschema

        validator = jsonschema.validators.validator_for(self.schema)
        checker = jsonschema.FormatChecker(jsonschema.FormatChecker.checkers.keys() & {*_FORMATS, *formats})
        errors = validator(self.schema, format_checker=checker).iter_errors(value)
        error = jsonschema.exceptions.best_match(errors)
        return error.message if error else None

    def __repr__(self) -> str:
        rules = "".join(f", {name}={rule!r}" for name, rule in self.schema.items())
        return f"Param({self.value!r}{rules})"


class ParamsDict(MutableMapping[str, Any]):
    """Params by name. Indexing gives the value and `get_param` the `Param`, which `items` and `values` give too."""

    def __init__(self, dict_obj: Mapping[str, Any] | None = None) -> None:
        self._params: dict[str, Param] = {}
        if not isinstance(dict_obj, Mapping | None):
            raise BadArgument(f"params must be a dict, not {type(dict_obj).__name__}.")
        for name, value in (dict_obj or {}).items():
            self[name] = value

    def __getitem__(self, name: str) -> Any:
        return self._checked(name)

    def _checked(self, name: str, formats: tuple[str, ...] = ()) -> Any:
        param = self._params[name]
        if problem := param._problem(param.value, formats):
            raise ParamValidationError(f"The param {name!r} is not valid: {problem}.")
        return param.value

    def __setitem__(self, name: str, value: Any) -> None:
        if not isinstance(value, Param):
            known = self._params.get(name, Param())
            value = Param(value, known.description, schema=known.schema)
        self._params[name] = value

    def __delitem__(self, name: str) -> None:
        del self._params[name]

    def __contains__(self, name: object) -> bool:
        return name in self._params

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __len__(self) -> int:
        return len(self._params)

    def __eq__(self, other: object) -> bool:
        return self.dump() == (other.dump() if isinstance(other, ParamsDict) else other)

    def __repr__(self) -> str:
        return repr(self.dump())

    def items(self) -> Any:
        return self._params.items()

    def values(self) -> Any:
        return self._params.values()

    def get_param(self, name: str) -> Param:
        return self._params[name]

    def merged(self, *overrides: Mapping[str, Any] | None) -> ParamsDict:
        """A copy with later values laid over it. A plain value keeps the rules of the param it overrides."""
        result = ParamsDict(self)
        for override in overrides:
            for name, value in (override or {}).items():
                result[name] = value
        return result

    def dump(self) -> dict[str, Any]:
        """The values, with None for any that is missing or not valid."""
        return {name: param.resolve(suppress_exception=True) for name, param in self._params.items()}

    def validate(self, formats: tuple[str, ...] = ()) -> dict[str, Any]:
        """A deep copy of the values, or an error naming the first that is not valid. `formats` are the dialect's."""
        return copy.deepcopy({name: self._checked(name, formats) for name in self._params})

    def require_known_types(self) -> None:
        """Airflow checks each default as it serializes the DAG, and so meets a type that JSON Schema lacks."""
        for name, param in self._params.items():
            kinds = param.schema.get("type", []) if param.value is not NOTSET else []
            for kind in kinds if isinstance(kinds, list | tuple) else [kinds]:
                if kind not in _TYPES:
                    raise ParamValidationError(f"The param {name!r} has type={kind!r}. Use {', '.join(_TYPES)}.")

    def require_json(self) -> None:
        """Refuse what Airflow 3 refuses: it keeps params as JSON."""
        for name, param in self._params.items():
            try:
                json.dumps(None if param.value is NOTSET else param.value)
            except (TypeError, ValueError) as error:
                raise ParamValidationError(
                    f"The param {name!r} must be JSON, as Airflow 3 stores it ({error}). Give it as text or a number."
                ) from None


class DagParam(Resolvable):
    """An argument of a `@dag` function: the run's conf value of that name, else its default."""

    def __init__(self, name: str, default: Any = NOTSET) -> None:
        self.name = name
        self.default = default

    def resolve(self, context: Mapping[str, Any]) -> Any:
        return context["params"][self.name]

    def __repr__(self) -> str:
        return f"DagParam({self.name!r})"
