"""The DAG follows the notebook."""

DECLARE = "dag = DAG('d')"
FIRST = "with dag:\n    a = EmptyOperator(task_id='a')\n    b = EmptyOperator(task_id='b')\n    a >> b"
SECOND = "c = EmptyOperator(task_id='c', dag=dag)\nb >> Label('go') >> c"


def spread(kernel, ids=True):
    for name, source in {"dag": DECLARE, "first": FIRST, "second": SECOND}.items():
        kernel.run(source, cell=name if ids else None)


def test_a_rerun_replaces_what_the_cell_made_and_other_cells_edges_survive(kernel):
    spread(kernel)
    assert "Rerun" not in kernel.run(FIRST.replace("a >> b", "b >> a"), cell="first").text
    assert kernel.value("(shape(dag), dag.get_edge_info('b', 'c'))") == ("a b c b>a b>c", {"label": "go"})


def test_without_cell_ids_a_task_is_known_by_its_own(kernel):
    spread(kernel, ids=False)
    kernel.run(FIRST.replace("a >> b", "b >> a"))
    assert kernel.value("shape(dag)") == "a b c b>a b>c"
    kernel.run("b = BashOperator(task_id='b', bash_command='true', dag=dag)")
    assert kernel.value("(shape(dag), dag['b'].task_type)") == ("a b c b>a b>c", "BashOperator")
    assert "Removed b from d" in kernel.run("%flow forget b").text
    assert "Rerun" not in kernel.run("EmptyOperator(task_id='b', dag=dag)").text
    assert kernel.value("shape(dag)") == "a c b"


def test_without_cell_ids_an_argument_that_is_dropped_takes_its_edge(kernel):
    kernel.run("%%dag d\nf = task(lambda x=0: x, task_id='f')\nf(f(f()))")
    kernel.run("%%dag d\nf(), f()")
    assert kernel.value("shape(d)") == "f f__1"


def test_without_cell_ids_a_redefined_function_says_what_to_rerun(kernel):
    kernel.run("@task\ndef f():\n    return 1")
    kernel.run("%%dag d\nf()")
    assert "f has changed" in kernel.run("@task\ndef f():\n    return 2").text
    assert "Rerun" not in kernel.run("%%dag d\nf()").text


def test_declaring_the_dag_again_keeps_other_cells_tasks(kernel):
    spread(kernel)
    kernel.run("run = dag.run()")
    assert kernel.run("dag = DAG('d', schedule='@daily')", cell="dag").text == ""
    kernel.run(SECOND, cell="second")
    assert kernel.value("(shape(dag), dag.schedule, shape(run.dag))") == ("a b c a>b b>c", "@daily", "a b c a>b b>c")
    assert kernel.run("dag = DAG('d', default_args={'retries': 1})", cell="dag").text.count("new defaults") == 2
    assert kernel.run("dag = DAG('e')", cell="dag").text.count("the DAG d is gone") == 2
    kernel.run(FIRST, cell="first")
    assert "Rerun" not in kernel.run(SECOND, cell="second").text
    assert kernel.value("(dag.dag_id, shape(dag))") == ("e", "a b c a>b b>c")


def test_a_rename_leaves_no_ghost_and_names_the_cell_to_rerun(kernel):
    spread(kernel)
    shown = kernel.run(FIRST.replace("'b'", "'z'"), cell="first").text
    assert "Removed b from d" in shown
    assert "Rerun cell [" in shown
    assert "Rerun cell [" in kernel.run("%flow run").text
    assert "Rerun" not in kernel.run(SECOND, cell="second").text
    assert kernel.value("shape(dag)") == "a z c a>z z>c"


def test_a_reported_deletion_leaves_no_ghost_and_can_be_undone(kernel):
    spread(kernel)
    assert "Removed a, b from d" in kernel.run("", cell="empty", deleted=["first"]).text
    assert kernel.value("shape(dag)") == "c"
    kernel.run(FIRST, cell="first", deleted=["first"])
    assert kernel.value("shape(dag)") == "a b c a>b b>c"


def test_a_renamed_dag_takes_its_variable_with_it(kernel):
    kernel.run("%dag one", cell="a")
    assert "Removed the DAG one" in kernel.run("%dag two", cell="a").text
    assert not kernel.value("'one' in globals()")
    kernel.run("%flow forget two")
    assert "no DAG" in kernel.fail("%flow run")


def test_a_second_cell_with_the_same_id_is_refused(kernel):
    spread(kernel)
    shown = kernel.fail("%%task a\npass", cell="third")
    assert "already has a task 'a'" in shown
    assert "%flow forget a" in shown


def test_a_failed_declaration_gives_the_variable_back(kernel):
    spread(kernel)
    kernel.fail("dag = DAG('d', schedule='@daily')\nEmptyOperator(task_id='x', dag=dag)\n1 / 0", cell="dag")
    kernel.run(SECOND, cell="second")
    assert kernel.value("(shape(dag), dag.schedule, str(dag.run().state))") == ("a b c a>b b>c", None, "success")


def test_a_group_keeps_what_other_cells_put_in_it(kernel):
    group = "with dag, TaskGroup('g') as g:\n    EmptyOperator(task_id='a')"
    kernel.run(DECLARE, cell="dag")
    kernel.run(group, cell="group")
    kernel.run("with g:\n    EmptyOperator(task_id='b')", cell="more")
    kernel.run(group, cell="group")
    assert kernel.value("(list(g.children), dag['g.b'].task_group is g)") == (["g.a", "g.b"], True)
    assert "Removed g, g.a, g.b" in kernel.run(group.replace("'g'", "'h'"), cell="group").text


def test_repeated_calls_are_numbered_as_in_run_all(kernel):
    kernel.run("%%dag d\nf = task(print, task_id='f')\nf(), f()", cell="a")
    kernel.run("%%dag d\nf()", cell="b")
    assert "Rerun" not in kernel.run("%%dag d\nf = task(print, task_id='f')\nf(), f()", cell="a").text
    assert kernel.value("d.task_ids") == ["f", "f__1", "f__2"]


def test_a_value_that_shaped_the_dag_names_the_cells_to_rerun(kernel):
    kernel.run("N, RATE = 1, 1", cell="constants")
    kernel.run("names = [f't{n}' for n in range(N)]", cell="names")
    kernel.run("%%dag d\nfor name in names:\n    task(lambda: RATE, task_id=name)()", cell="dag")
    assert kernel.run("N, RATE = 1, 2", cell="constants").text == ""
    assert "N has changed" in kernel.run("N, RATE = 2, 2", cell="constants").text
    assert "names has changed" in kernel.run("names = [f't{n}' for n in range(N)]", cell="names").text


def test_an_imported_dag_is_not_the_cells(kernel, tmp_path):
    (tmp_path / "its_own.py").write_text("import flownb as f\ndag = f.DAG('d')\nf.EmptyOperator(task_id='a', dag=dag)")
    source = "from its_own import dag\ndag['a'] >> EmptyOperator(task_id='b')"
    for _ in range(2):
        assert "Removed" not in kernel.run(source, cell="a").text
    assert kernel.value("shape(dag)") == "a b a>b"


def test_following_a_cell_keeps_none_of_its_values_alive(kernel):
    kernel.run("import weakref\nclass Big: pass\nbig = Big()\nalive = weakref.ref(big)", cell="a")
    kernel.run("del big\nassert alive() is None", cell="b")


def test_a_very_long_chain_of_shifts_is_followed(kernel):
    chain = " >> ".join(f"EmptyOperator(task_id='t{n}')" for n in range(600))
    kernel.run(f"{DECLARE}\nN = 1", cell="dag")
    kernel.run(f"with dag:\n    N, {chain}", cell="chain")
    assert "N has changed" in kernel.run(f"{DECLARE}\nN = 2", cell="dag").text


def test_a_cell_that_a_flag_kept_from_defining_is_named_when_the_flag_changes(kernel):
    kernel.run(f"{DECLARE}\nCHECK = False", cell="dag")
    kernel.run("if CHECK:\n    EmptyOperator(task_id='check', dag=dag)", cell="maybe")
    kernel.run("print(CHECK, dag.dag_id)", cell="look")
    assert kernel.run(f"{DECLARE}\nCHECK = True", cell="dag").text.count("CHECK has changed") == 1


def test_a_variable_that_a_loop_carries_is_no_reason_to_rerun(kernel):
    source = (
        "%%dag d\nfor n in range(3):\n    new = EmptyOperator(task_id=f't{n}')\n    n and last >> new\n    last = new"
    )
    for _ in range(2):
        assert "Rerun" not in kernel.run(source, cell="a").text


def test_under_papermill_a_function_called_in_two_cells_is_two_tasks(kernel):
    kernel.run("%%dag d\n@task\ndef load(n): pass\nload(1)")
    for _ in range(2):
        kernel.run("%%dag d\nload(2)")
    assert kernel.value("[(t.task_id, t.op_args) for t in d.tasks]") == [("load", (1,)), ("load__1", (2,))]
