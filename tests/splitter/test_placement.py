import numpy as np


def test_imports_parameters_and_shared_helpers_go_to_plain_cells(split_of):
    result = split_of(
        "## One",
        "RATE = 2\nrows = [1.5]\nimport math\n\n# Rounds down.\ndef scaled(x):\n    return math.floor(x * RATE)\n"
        "first = scaled(rows[0])",
        "## Two",
        "print('answer', scaled(first))",
    )
    assert result.code[:2] == [
        "RATE = 2\nimport math\n\n# Rounds down.\ndef scaled(x):\n    return math.floor(x * RATE)",
        "%%task one --run\nrows = [1.5]\nfirst = scaled(rows[0])",
    ]
    assert result.answers() == ["6"]


def test_a_shared_class_goes_to_a_plain_cell(split_of):
    define = "class Box:\n    def __init__(self, n):\n        self.n = n"
    result = split_of("## One", define, "x = [1]\nprint(Box(1).n)", "## Two", "print('answer', Box(2).n)")
    assert result.code[0] == define
    assert (result.tasks, result.answers()) == (["one", "two"], ["2"])


def test_a_name_that_is_given_two_meanings_stays_in_its_tasks(split_of):
    result = split_of(
        *("## One", "import json\nLIMIT = 1\ndef f():\n    return 1\nprint('answer', json.dumps(f()), LIMIT)"),
        *("## Two", "json = LIMIT = 5\ndef f():\n    return 2\nprint('answer', json, f(), LIMIT)"),
    )
    assert (result.tasks, result.answers()) == (["one", "two"], ["1 1", "5 2 5"])


def test_a_variable_named_like_a_context_value_keeps_its_own(split_of):
    result = split_of("import os\nds = 'mine'\nparams = {'a': 1}", "## Use", "print('answer', ds, params)")
    assert result.answers() == ["mine {'a': 1}"]


def test_a_setting_is_plain_at_the_top_and_holds_from_its_place_further_down(split_of):
    result = split_of(
        "import numpy as np\nnp.set_printoptions(sign='-')",
        *("## One", "x = np.array([np.nan])\nprint('answer', x)"),
        *("## Two", "np.set_printoptions(nanstr='none')", "## Three", "print('answer', x)"),
    )
    assert result.code[0] == "import numpy as np\nnp.set_printoptions(sign='-')"
    with np.printoptions():
        assert (result.tasks, result.answers()) == (["one", "two", "three"], ["[nan]", "[none]"])


def test_an_unknown_call_is_set_up_only_if_it_is_marked_so(split_of):
    rest = ("## One", "x = [1]", "## Two", "print(x)")
    assert "mark it `# flownb: keep`" in split_of("import tools\ntools.prepare()", *rest).reasons
    assert split_of("import tools\ntools.prepare()  # flownb: keep", *rest).tasks == ["one", "two"]
