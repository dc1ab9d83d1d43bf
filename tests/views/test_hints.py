import pytest

from flownb.views import hints

OPTIONS = ("--allow", "--connection", "--mock", "--executor", "--callbacks", "--manual", "--force", "--storage")
SHELL = hints.Place("flownb", "sales.py", OPTIONS)


@pytest.mark.parametrize(
    ("python", "shell"),
    [
        ('Use allow=["db"], or connections={"db": "dev"}.', "Use --allow db, or --connection db=dev."),
        ("Pass callbacks=True to let it.", "Pass --callbacks to let it."),
        ('Or use executor="kernel".', "Or use --executor kernel."),
        ("Give it a result, with run(mock=...).", "Give it a result, with --mock."),
        ('Give it again: resume(mock={"a": …}).', "Give it again: --mock a=…."),
        ("To imitate it, pass manual=True (--manual).", "To imitate it, pass --manual."),
        ("Overwrite it with --force (force=True).", "Overwrite it with --force."),
        ('Again: clear("a").resume().', "Again: flownb clear sales.py a, then flownb resume sales.py."),
        (
            """First: dag.test_task("b", conf={'n': 1}, upstream=True)""",
            """First: flownb test sales.py b --conf '{"n": 1}' --upstream""",
        ),
    ],
)
def test_a_hint_is_reworded_for_a_command_and_kept_for_python(python, shell):
    assert hints.reworded(python) == python
    with hints.read_in(SHELL):
        assert hints.reworded(python) == shell


def test_the_users_code_and_errors_and_what_is_no_option_stay_as_they_are():
    with hints.read_in(SHELL):
        for text in ('See `f( executor="x")`.', 'Here:\n    f(a, executor="x")', "It has retries=3."):
            assert hints.reworded(text) == text
        assert hints.reworded_error('ValueError: bad executor="x"') == 'ValueError: bad executor="x"'
        assert hints.reworded_error('FlownbError: use executor="x"') == "FlownbError: use --executor x"
