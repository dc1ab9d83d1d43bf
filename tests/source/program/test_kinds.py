from pathlib import Path

import pytest

from flownb.source.cells import Cell
from flownb.source.program.program import Source
from tests.notebook_files import file

START = """\
import decimal, json, os, random, shutil, sqlite3, subprocess, sys, warnings
from functools import partial
from pathlib import Path
import boto3, fsspec, requests, shoplib
import matplotlib.pyplot as plt, numpy as np, pandas as pd, seaborn as sns
from flownb import DAG, EmptyOperator, Variable, dag, task
fs, s3, db = fsspec.filesystem("file"), boto3.client("s3"), sqlite3.connect("shop.db")
web = requests.Session()
cfg, frame, LIMIT = {"a": 1}, pd.DataFrame({"a": [1]}), 3
seen = 0"""
TASK = """\
%%dag d
@task
def t():
    return fs, s3, db, web, cfg, frame, seen, os.sep, shoplib.total("lake/sales.csv")
t()"""


def source_of(*cells):
    return Source(
        [Cell(text, number, file="n.ipynb") for number, text in enumerate(cells, 1)], Path("n.ipynb").absolute()
    )


ACTS = [
    "fs.rm('x')",
    "r = fs.rm('x')",
    "seen = fs.rm('x')",
    "seen = s3.frobnicate('x')",
    "seen = os.system('x')",
    "seen = subprocess.check_output('x')",
    "seen = requests.post('x').json()",
    "seen = shoplib.delete_all('x')",
    "seen = db.execute('delete from x').rowcount",
    "seen = pd.read_sql('with a as (select 1) delete from x', db)",
    "seen = s3.get_or_create('x')",
    "seen = len(open('x', 'w').name)",
    "cfg['gone'] = fs.rm('x')",
    "cfg.update(gone=fs.rm('x'))",
    "print(fs.rm('x'))",
    "print(f'{fs.rm(1)}')",
    "assert fs.rm('x')",
    "[fs.rm(p) for p in 'x']",
    "seen = list(map(fs.rm, 'x'))",
    "seen = frame.a.apply(lambda p: fs.rm(p))",
    "if fs.exists('x'):\n    fs.rm('x')",
    "for p in 'x':\n    cfg[p] = 1\n    fs.rm(p)",
    "try:\n    fs.rm('x')\nexcept OSError:\n    cfg['b'] = 1",
    "with fs.open('x', 'wb') as f:\n    f.write(b'')",
    "with db:\n    db.execute('drop table x')",
    "with d:\n    EmptyOperator(task_id='e')\n    fs.rm('x')",
    "@dag\ndef other():\n    fs.rm('x')\n    EmptyOperator(task_id='e')\nother()",
    "%%dag d\nfs.rm('x')",
    "%%dag d\nshoplib.tidy('x')",
    "%time fs.rm('x')",
    "cfg['b'] = 1; fs.rm('x')",
    "def reset():\n    fs.rm('x')\nreset()",
    "def reset(where):\n    where.rm('x')\n    cfg.clear()\nreset(fs)",
    "class Lake:\n    def __enter__(self):\n        fs.rm('x')\nwith Lake():\n    seen = 1",
    "class Lake:\n    @property\n    def empty(self):\n        return fs.rm('x')\nseen = Lake().empty",
    "other = fs\nother.rm('x')",
    "from types import SimpleNamespace\na, b = [fs, 1]\nSimpleNamespace(a=a).a.zap('x')",
    "def wrap(f):\n    def inner():\n        fs.rm('x')\n    return inner\n@wrap\ndef one(): ...\nseen = one()",
    "class A:\n    def go(self): fs.rm('x')\nclass B(A):\n    def go(self): return super().go()\nseen = B().go()",
    "class A:\n    def __post_init__(self): fs.rm('x')\nseen = A()",
    "jobs = {'a': lambda: fs.rm('x'), 'b': lambda: 2}\nseen = jobs['a']()",
    "def zap(c): c.zap()\nseen = [" + "zap(cfg), " * 15 + "zap(fs)]",
    "class Log:\n    def note(self): open('x.log', 'a').write('x')\nweb = Log()\nweb.note()",
    "seen = open('x', cfg['mode'])",
    "%cd x",
    "import tenacity\nseen = tenacity.retry(stop=3)(lambda: fs.rm('x'))()",
    "seen = frame.assign(b=lambda f: fs.rm('x'))",
    "from urllib.request import *\nseen = urlopen(Request('u', method='DELETE'))",
    "def move(name):\n    return (Path.cwd() / name).rename('x')\nseen = move(cfg['a'])",
    "seen = fs.rm('x', out=cfg)",
    "rm = fs.rm\nrm('x')",
    "seen = partial(fs.rm, 'x')()",
    "seen = getattr(fs, 'rm')('x')",
    "for each in [fs, s3]:\n    each.clear('x')",
    "clients = {}\nclients['a'] = fs\nclients['a'].copy('x', 'y')",
    "from types import SimpleNamespace\nSimpleNamespace(a=fs).a.zap('x')",
    "s3.Bucket('x').objects.all().delete()",
    "boto3.client('s3').delete_object(Key='x')",
    "del s3['x']",
    "os.remove('x')",
    "from os import unlink as forget\nforget('x')",
    "seen = __import__('os').remove('x')",
    "seen = (Path('a') / 'x').unlink()",
    "shutil.rmtree('lake')",
    "frame.to_sql('x', db)",
    "frame.to_csv('lake/sales.csv')",
    "shoplib.configure('x')",
    "import otherlib\notherlib.enrich(cfg, 'x')",
    "import otherlib\notherlib.patch_all('x')",
    "exec('x')",
    "%run x.py",
    "import helper\nhelper.reset('x')",
]


@pytest.mark.parametrize("cell", ACTS)
def test_an_act_is_listed_and_is_no_part_of_the_program_however_it_is_written(cell):
    file("helper.py", "import os\ndef reset(path):\n    os.remove(path)")
    source = source_of(START, TASK, cell)
    assert [line.cell.number for line in source.unknown] == [3]
    program = source.program()
    assert "def t():" in program.text
    assert [action for each in program.statements for action in each.effects.actions] == []


@pytest.mark.parametrize(
    "cell",
    [
        "frame.head()\nframe.describe().T\nframe.drop(columns='a').rename(str.upper)\n(frame + 1).truncate()",
        "print(fs.ls('x'), fs.exists('x'), s3.list_objects_v2(Bucket='b')['Contents'])\ndisplay(web.get('u').json())",
        "db.execute('select * from x').fetchall()\npd.read_sql('select 1', db).plot()\ndb.close()",
        "rows = web.get('u').json()\nrows.sort()\nrows.append(1)",
        "fig, ax = plt.subplots()\nax.set_title('a')\nsns.histplot(frame, ax=ax)\nplt.savefig('peek.png')\nplt.show()",
        "sns.set_theme()\nplt.rcParams['figure.dpi'] = 90\nplt.style.use('ggplot')",
        "frame.to_csv('peek.csv')\nwith open('peek.json', 'w') as f:\n    json.dump(cfg, f)",
        "os.listdir('.')\nos.path.exists('x')\nos.getcwd()\nPath('x').name.replace('a', 'b')",
        "from sklearn.svm import SVC\nmodel = SVC().fit(frame, frame.a)\nmodel.score(frame, frame.a)",
        "import statsmodels.api as sm\nsm.OLS(frame, sm.add_constant(frame)).fit().summary()\nnp.setdiff1d([1], [2])",
        "import otherlib\notherlib.frobnicate(3)\notherlib.Report(frame).show()",
        "warnings.filterwarnings('ignore')\nimport logging\nlogging.basicConfig(level=10)",
        "Variable.set('a', 1)\nos.makedirs('scratch')",
        "import torch\ntorch.manual_seed(0)",
        "shoplib.get_prices()\nshoplib.plot_sales(frame)",
        "frame.groupby('a').apply(lambda g: g.drop(columns='a').rename(str))",
        "db.execute('select {}'.format(1))\ndb.execute('select %s' % 1)\nfs.tree('x')",
        "frame.query('load > 1')",
        "%matplotlib inline\n!pip install x",
    ],
)
def test_exploration_needs_no_mark_and_is_left_out(cell):
    source = source_of(START, TASK, cell)
    assert source.unknown == []
    assert source.program().text == source_of(START, TASK).program().text


@pytest.mark.parametrize(
    "cell",
    [
        "decimal.getcontext().prec = 3",
        "context = decimal.getcontext()\ncontext.rounding = decimal.ROUND_DOWN",
        "decimal.setcontext(decimal.Context(prec=3))",
        "pd.set_option('display.precision', 1)",
        "pd.options.mode.chained_assignment = 'raise'",
        "pd.DataFrame.total = lambda self: 1",
        "setattr(pd.Series, 'total', sum)",
        "old = np.seterr(all='raise')",
        "np.random.seed(0)",
        "random.seed(0)",
        "warnings.simplefilter('error')",
        "sys.setrecursionlimit(5000)",
        "import csv\ncsv.field_size_limit(10)",
        "import locale\nlocale.setlocale(locale.LC_ALL, 'C')",
        "import mimetypes\nmimetypes.types_map.update({'.x': 'a/b'})",
        "sqlite3.register_adapter(decimal.Decimal, str)",
        "from tqdm.auto import tqdm\ntqdm.pandas()",
        "import janitor",
        "with DAG('e'):\n    shoplib.upload_to_s3('x') >> EmptyOperator(task_id='e')",
        "from dagfactory import load_yaml_dags\nload_yaml_dags(globals())",
        "from shoplib import plugins",
        "frame.pipe(lambda f: f.insert(0, 'b', 1))",
        "dict.update(cfg, b=1)",
        "os.environ['TZ'] = 'Asia/Tokyo'",
        "shoplib.TIMEOUT = 3",
        "shoplib.get_config().strict = True",
        "web.headers.update(a='b')",
        "db.row_factory = sqlite3.Row",
        "def prepare():\n    np.seterr(all='raise')\nprepare()",
        "@pd.api.extensions.register_series_accessor('shop')\nclass Shop: ...",
        "@shoplib.register\ndef rule(): ...",
        "@web.hook('x')\ndef rule(): ...",
        "import accessor",
        "import environment",
        "try:\n    import accessor\nexcept ImportError:\n    pass",
        "if __name__ == '__main__':\n    seen = 5",
        "seen = shoplib.frobnicate(3)",
        "seen = partial(lambda context: fs.rm('x'))",
    ],
)
def test_set_up_is_needed_without_a_mark(cell):
    file("accessor.py", "import pandas as pd\npd.DataFrame.total = lambda self: 1")
    file("environment.py", "import os\nos.environ['MODE'] = 'fast'")
    source = source_of(START, cell, TASK)
    assert source.unknown == []
    assert cell.split("\n")[-1].strip() in source.program(portable=True).text


@pytest.mark.parametrize(
    ("body", "setting", "is_unknown"),
    [
        ("x = decimal.Decimal(1) / 7", "decimal.getcontext().prec = 3", True),
        ("x = os.environ['MODE']", "os.environ['MODE'] = 'b'", True),
        ("x = frame.to_string()", "pd.options.display.precision = 4", True),
        ("x = frame.sample(1)", "np.random.seed(1)", True),
        ("x = decimal.Decimal(1) / 7", "decimal.getcontext().prec = 3  # flownb: keep", False),
        ("x = 1", "decimal.getcontext().prec = 3", False),
        ("x = frame.a.sum()", "pd.options.display.precision = 4", False),
        ("x = frame.a.sum()", "from tqdm import tqdm\ntqdm.pandas()", False),
    ],
)
def test_a_setting_below_a_task_cell_that_it_would_change_waits_for_a_mark(body, setting, is_unknown):
    source = source_of(START, "%dag d", f"%%task early\n{body}", setting)
    assert ["move it above early" in line.text for line in source.unknown] == [True] * is_unknown
    assert (setting.split("\n")[-1] in source.program().text) is not is_unknown
