import pytest


@pytest.mark.parametrize(
    ("markdown", "task_id"),
    [
        ("## 2.1 Load the *raw* `data`!", "load_the_raw_data"),
        ("# Title\ntext\n### Step 3. Größe & Gewicht", "größe_gewicht"),
        ("## 数据清洗", "数据清洗"),
        ("## 🎉", "section_1"),
        ("## 2024", "2024"),
        ("## Import", "import"),
        ("Underlined\n---", "underlined"),
        ("<h2 id='x'>In <b>HTML</b></h2>", "in_html"),
        ("##Cramped", "cramped"),
        ("## [Linked](https://example.com)\n```python\n# a comment\n```", "linked"),
        ("## " + "very long " * 30, "very_long_very_long_very_long_very_long"),
    ],
)
def test_a_heading_names_its_task(split_of, markdown, task_id):
    result = split_of(f"md:{markdown}", "x = [1]", "## Next", "print('answer', x)")
    assert result.tasks == [task_id, "next"]
    assert result.answers() == ["[1]"]


def test_equal_headings_get_different_ids(split_of):
    result = split_of("## Plot", "x = [1]", "## Plot 2", "x = x * 2", "## PLOT", "print('answer', x)")
    assert result.tasks == ["plot", "plot_2", "plot_3"]
    assert result.answers() == ["[1, 1]"]


def test_a_notebook_without_headings_is_one_task(split_of):
    result = split_of("x = [1]", "md:Only text.", "print(x)")
    assert result.tasks == ["section_1"]
    assert "has no headings" in str(result.report)


def test_magics_become_python_or_stay_outside_the_task(split_of):
    result = split_of(
        "## One",
        "!pip install pandas",
        "%%time\nx = [1]",
        "%time y = x * 2\n!echo hi > made.txt\n!cat made.txt | wc -l\n%timeit sum(y)",
        "%%html\n<b>hi</b>",
        "## Two",
        "%run setup.py  # flownb: skip\nprint('answer', y, open('made.txt').read())",
    )
    assert result.code == [
        "!pip install pandas",
        "%%task one --run\nx = [1]",
        "%%task one --append --run\ny = x * 2\n"
        'import subprocess; subprocess.run("echo hi > made.txt", shell=True, check=False);',
        "!cat made.txt | wc -l\n%timeit sum(y)",
        "%%html\n<b>hi</b>",
        "%run setup.py  # flownb: skip",
        "%%task one --append --run\nprint('answer', y, open('made.txt').read())",
    ]
    assert result.answers() == ["[1, 1] hi"]
