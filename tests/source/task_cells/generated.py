"""Random notebooks, as task cells and as an analysis with headings."""

import random
import re
from typing import NamedTuple

IMPORTS = "import decimal, functools, os\nimport duckdb\nimport numpy as np\nimport pandas as pd"
# In a step, `{list}` is a variable that holds a list, `{list2}` perhaps another, `{new_list}` one that the step
# assigns, and `{n}` a number. A leading `!` marks a change that the manual says to hand on with --out.
PLAIN_STEPS = [
    "{new_rate} = {n}",
    "{new_rate} = {n}\n{new_table} = [{n}, 2]",
    "{table}.append({n})",
    "def {new_helper}(x):\n    return x + {n}",
    "def {new_helper}(x):\n    return x * {rate}",
    "def {new_helper}(x):\n    return x + sum({table})",
    "def {new_helper}(x):\n    return x + len({list})",
    "def {new_helper}(x, by={rate}):\n    return x - by",
    "{new_helper} = functools.partial(max, {n})",
    "def {new_changer}(items):\n    items.append({n})",
    "class Scale:\n    by = {n}\n    def __call__(self, x):\n        return x * self.by\n{new_helper} = Scale()",
    "class Tally:\n    n = 0\n    def up(self, n):\n        self.n += n\n        return self.n\n{new_tally} = Tally()",
    "try:\n    import no_such_module as {new_module}\nexcept ImportError:\n    import math as {new_module}",
]
SETTINGS = [
    "decimal.getcontext().prec = {n}",
    "os.environ['REGION'] = 'r{n}'",
]
DISPLAY_SETTINGS = ["pd.set_option('display.precision', {n})", "np.set_printoptions(formatter={{'int': hex}})"]
TASK_STEPS = [
    "{new_list} = [{n}, 1, 4]",
    "{new_list} = {list}",
    "{new_list} = {list} + {list2}",
    "{new_list} = [{helper}(x) for x in {list}]",
    "{new_list} = sorted({list}, key=lambda x: -x * {number})",
    "{new_list} = {frame}['a'].tolist()",
    "{new_list} = list({table})",
    "{new_number} = {n}",
    "{new_number} = sum({list}) + {rate}",
    "{new_number} = {helper}({number})",
    "{new_number} = {module}.floor({n} / 2)",
    "{new_number} = int({array}.sum())",
    "{new_rate} = {n}",
    "{number} += {n}",
    "if {number} > 4:\n    {number2} = {n}",
    "!{list}.append({n})",
    "!{list}.sort()",
    "{list} += [{n}]",
    "{list}[0] = {n}",
    "{changer}({list})",
    "{new_pair} = [{list}, {list2}]",
    "!for part in {pair}:\n    part.append({n})",
    "for part in [{list}, {list2}]:\n    part[0] += 1",
    "{new_dict} = {{2: {n}, 1: (1, 2), 'rows': {list}}}",
    "{dict}[{n}] = {number}",
    "{new_array} = np.array({list})",
    "{new_array} = {array}[:2]",
    "{array}[0] = {n}",
    "{array} *= 2",
    "{new_frame} = pd.DataFrame({{'a': [{n}, 2, 9], 'b': [1 / 3, 2.5, 0.0]}})",
    "{new_frame} = {frame}",
    "{frame}['c{n}'] = {frame}['a'] * {n}",
    "{frame}.sort_values('a', inplace=True)",
    "for part in [{frame}, {frame2}]:\n    part['d'] = {n}",
    "{new_frame} = {frame}.query('a != @{number}')",
    "condition = 'a != @{number}'\n{new_frame} = {frame}.query(condition)",
    "{new_number} = duckdb.sql('select count(*) from {frame} where a > {n}').fetchall()[0][0]",
    "{new_series} = {frame}.groupby('a')['b'].sum()",
    "{new_grouping} = {frame}.groupby('a')",
    "{new_number} = len({grouping}.sum())",
    "def {new_helper}(x):\n    return x + {number}",
    "{new_text} = str(decimal.Decimal(1) / 7)",
    "{new_text} = os.environ.get('REGION', 'none')",
    "np.random.seed({n})\n{new_draw} = np.random.randint(99)",
    "{draw} += np.random.randint(99)",
    "{new_rng} = np.random.default_rng({n})",
    "{new_number} = int({rng}.integers(99))",
    "{new_number} = {tally}.up({n})",
    *SETTINGS,
    *DISPLAY_SETTINGS,
]
SHOWN = ("list", "number", "pair", "dict", "array", "frame", "series", "text", "draw")
_FIELD = re.compile(r"(?<!\{)\{(\w+)\}")


class Cell(NamedTuple):
    code: str
    task: str | None = None
    out: tuple[str, ...] = ()


def generate(seed):
    chance, names, cells = random.Random(seed), {}, [Cell(IMPORTS)]

    def step(steps):
        usable = [
            each
            for each in steps
            if all(
                field == "n" or field.startswith("new_") or field.rstrip("2") in names for field in _FIELD.findall(each)
            )
        ]
        text, values = chance.choice(usable), {"n": chance.randint(2, 8)}
        fields = sorted(set(_FIELD.findall(text)) - {"n"}, key=lambda field: (field.startswith("new_"), field))
        for field in fields:
            kind = field.removeprefix("new_").rstrip("2")
            if field.startswith("new_"):
                values[field] = f"{kind}_{chance.choice('abc')}"
                names[kind] = sorted({*names.get(kind, ()), values[field]})
            else:
                values[field] = chance.choice(names[kind])
        return text.removeprefix("!").format(**values), [values[fields[0]]] if text.startswith("!") else []

    for number in range(chance.randint(3, 4)):
        cells += [Cell(step(PLAIN_STEPS)[0]) for _ in range(chance.choice([0, 1, 1, 2] if number else [2, 3]))]
        if not number or chance.random() < 0.05:
            cells.append(Cell(step(SETTINGS if number else SETTINGS + DISPLAY_SETTINGS)[0]))
        for part in range(chance.choice([1, 1, 2])):
            steps = [step(TASK_STEPS) for _ in range(chance.randint(2, 3))]
            variables = [name for kind in SHOWN for name in names.get(kind, ())]
            shown = [
                f"print('seen {name}_{number}{part}', ascii(repr({name})))"
                for name in variables
                if chance.random() < 0.5
            ]
            out = tuple(sorted({name for _, changed in steps for name in changed}))
            cells.append(Cell("\n".join([*(code for code, _ in steps), *shown]), f"step_{number}", out))
    return cells


def as_task_cells(cells):
    sources, started = ["%load_ext flownb\n%dag generated"], set()
    for cell in cells:
        options = " --append" * (cell.task in started) + f" --out {','.join(cell.out)}" * bool(cell.out)
        sources.append(f"%%task {cell.task}{options}\n{cell.code}" if cell.task else cell.code)
        started.add(cell.task)
    return sources


def as_analysis(cells):
    """With a heading in place of each task."""
    sources, started = [], {None}
    for cell in cells:
        sources += [cell.code] if cell.task in started else [f"md:## {cell.task}", cell.code]
        started.add(cell.task)
    return sources
