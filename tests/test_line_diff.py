import difflib
import random
import subprocess

import pytest

from flownb.line_diff import LineMatcher, unified_diff


def versions(seed):
    """Lines of which some repeat, and the same after some were added, removed, changed or moved."""
    rng = random.Random(seed)

    def lines(most):
        return [rng.choice(["@task", "", f"line {rng.randrange(60)}"]) for _ in range(rng.randint(0, most))]

    old = lines(40)
    new = list(old)
    for _ in range(rng.randint(0, 5)):
        at, source = rng.randint(0, len(new)), rng.randint(0, len(old))
        new[at : at + rng.randint(0, 3)] = rng.choice([lines(3), old[source : source + 4]])
    return old, new


def test_the_changes_turn_one_version_into_the_other():
    for seed in range(500):
        old, new = versions(seed)
        changes = LineMatcher(old, new).get_opcodes()
        parts = (old[start:end] if kind == "equal" else new[at:to] for kind, start, end, at, to in changes)
        assert [line for part in parts for line in part] == new, seed
        assert [at for _, start, end, _, _ in changes for at in range(start, end)] == list(range(len(old))), seed


def test_each_change_stays_with_its_function_among_lines_that_repeat():
    old = [line for number in range(2000) for line in ("@task", f"def t{number}():", "    return 1", "")]
    new = [line.replace("return 1", "return 2") for line in old]
    assert LineMatcher(old, new).places() == {at: at for at in range(len(old)) if at % 4 != 2}


def test_git_applies_the_diff(tmp_path):
    wanted, patch = {}, ""
    for seed in range(100):
        before, after = ("\n".join(lines) for lines in versions(seed))
        (tmp_path / f"{seed}.txt").write_text(before)
        wanted[f"{seed}.txt"] = after
        patch += unified_diff(before, after, f"{seed}.txt")
    subprocess.run(["git", "apply", "-"], input=patch, text=True, cwd=tmp_path, check=True, capture_output=True)
    assert {name: (tmp_path / name).read_text() for name in wanted} == wanted


@pytest.mark.parametrize(("old", "new"), [("", "a"), ("a", ""), ("abc", "abc"), ("abcdefghijklm", "aBcdefghijkm")])
def test_the_format_is_that_of_the_standard_library(old, new):
    before, after = ([f"{letter}\n" for letter in text] for text in (old, new))
    expected = "".join(difflib.unified_diff(before, after, "a/f", "b/f"))
    assert unified_diff("".join(before), "".join(after), "f") == expected
