"""What each kind of value is after a trip through XCom."""

import collections
import dataclasses
import decimal
import enum
import pathlib
import uuid
import zoneinfo

import attr
import numpy as np
import pandas as pd

from words import *


@dataclasses.dataclass
class Point:
    x: int
    y: tuple = ()


@attr.define
class At:
    x: int


class Colour(enum.Enum):
    RED = "red"


class Txt(str, enum.Enum):
    A = "a"


class Num(enum.IntEnum):
    A = 1


class Own:
    __version__ = 1

    def serialize(self):
        return {"a": 1}

    @staticmethod
    def deserialize(data, version):
        return data


P = collections.namedtuple("P", "x y")
VALUES = {
    "point": Point(1, (2,)),
    "attrs": At(1),
    "enum": Colour.RED,
    "strenum": Txt.A,
    "intenum": Num.A,
    "uuid": uuid.UUID(int=1),
    "path": pathlib.Path("/a"),
    "bytes": b"a",
    "nt": P(1, 2),
    "od": collections.OrderedDict(a=1),
    "dd": collections.defaultdict(list, a=[1]),
    "counter": collections.Counter("aab"),
    "deque": collections.deque([1]),
    "rng": range(2),
    "fs": frozenset([1]),
    "cplx": 1j,
    "nan": float("nan"),
    "inf": [float("inf")],
    "big": 2**70,
    "naive": datetime(2025, 1, 1, 1),
    "zi": datetime(2025, 1, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")),
    "fixed": datetime(2025, 1, 1, tzinfo=timezone(timedelta(hours=2))),
    "pend": pendulum.datetime(2025, 1, 1, tz="Asia/Tokyo"),
    "pdate": pendulum.date(2025, 1, 1),
    "pdur": pendulum.duration(days=1),
    "tz": pendulum.timezone("Europe/Paris"),
    "clock": clock(1, 2),
    "micro": timedelta(microseconds=5),
    "dec": decimal.Decimal("1E+3"),
    "decl": decimal.Decimal("0.1234567890123456789012"),
    "decint": decimal.Decimal("10"),
    "keys": {1: 1, None: 2, 1.5: 4},
    "boolkey": {True: 1},
    "tuplekey": {(1, 2): 1},
    "datekey": {date(2025, 1, 1): 1},
    "reserved": {"__classname__": "x"},
    "nul": "a\x00b",
    "view": {"a": 1}.keys(),
    "own": Own(),
    "exc": ValueError("x"),
    "fn": len,
    "empty_t": (),
    "empty_s": set(),
    "empty_d": {},
    "zero": 0,
    "settup": {(1, 2)},
    "i64": np.int64(3),
    "i32": np.int32(3),
    "u8": np.uint8(3),
    "f64": np.float64(1.5),
    "f32": np.float32(0.1),
    "f16": np.float16(0.5),
    "nb": np.bool_(True),
    "ns": np.str_("a"),
    "arr": np.array([1, 2]),
    "ndt": np.datetime64("2025-01-01"),
    "nplist": [np.int64(1), np.float64(2)],
    "npkey": {np.int64(1): 1},
    "ts": pd.Timestamp("2025-01-01", tz="UTC"),
    "ptd": pd.Timedelta(days=1),
    "nat": pd.NaT,
    "na": pd.NA,
    "series": pd.Series([1]),
    "df": pd.DataFrame({"a": [1, 2], "b": ["x", None]}, index=[5, 6]),
    "dfs": {"k": [pd.DataFrame({"a": [1.5]})]},
    "dfint": pd.DataFrame([[1, 2]]),
    "dfmixed": pd.DataFrame({"a": [1, "x"]}),
    "dfempty": pd.DataFrame(),
    "dfcat": pd.DataFrame({"a": pd.Categorical(["x"]), "b": pd.Categorical([1])}),
    "dflist": pd.DataFrame({"a": [[1], [2, 3]]}),
    "dfdup": pd.DataFrame([[1, 2]], columns=["a", "a"]),
    "dfdate": pd.DataFrame({"a": [date(2025, 1, 1)], "b": pd.to_datetime(["2025-01-01"])}),
}


@task
def give(name):
    return VALUES[name]


@task
def got(v):
    if isinstance(v, pd.DataFrame):
        return [str(v.dtypes.tolist()), repr(v.to_dict())]
    return [type(v).__name__, str(v) if isinstance(v, datetime) else repr(v)]


with quick_dag("xcom_values"):
    for n in VALUES:
        got.override(task_id="got_" + n)(give.override(task_id=n)(n))
