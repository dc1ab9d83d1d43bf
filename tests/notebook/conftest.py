import pytest

from tests.kernel import Kernel

FORGET_EVERYTHING = """
def _reset(folder):
    import os
    from flownb.fingerprint.scratch_variables import LEFT
    from flownb.views.widget import live
    shell = get_ipython()
    shell.magics_manager.registry["Flow"].autorun = False
    hooks = shell.magics_manager.registry["Flow"].hooks
    os.chdir(folder)
    os.environ["FLOWNB_HOME"] = folder + "/home"
    for name in set(shell.user_ns) - set(shell.user_ns_hidden) - {"__name__"}:
        del shell.user_ns[name]
    LEFT.clear()
    for view in list(live._feed.views.values()):
        live.forget(view)
    hooks._clues.clear()
    hooks.session.__init__(shell.user_ns)
    hooks.document.__init__(hooks.session)
    shell.magics_manager.registry["Flow"].context.failures.__init__()
"""
HELPERS = '''
from flownb import DAG, BashOperator, EmptyOperator, Label, TaskGroup, task

def shape(dag):
    """Task ids in order, then edges."""
    edges = sorted(f"{a}>{b}" for a in dag.task_dict for b in dag.downstream[a])
    return " ".join([*dag.task_dict, *edges])

def ran(name):
    with open("ran.txt", "a") as file:
        file.write(name + " ")
'''


@pytest.fixture(scope="session")
def shared_kernel(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("kernel")) as kernel:
        kernel.run("%load_ext flownb")
        yield kernel


@pytest.fixture
def restart(shared_kernel, tmp_path):
    """Makes the kernel as good as new, in far less time than a real restart."""

    def reset():
        shared_kernel.run(f"{FORGET_EVERYTHING}\n_reset({str(tmp_path)!r})")
        shared_kernel.run(HELPERS)

    return reset


@pytest.fixture
def kernel(shared_kernel, restart):
    """A real kernel with the extension loaded."""
    restart()
    return shared_kernel


@pytest.fixture
def ran(tmp_path):
    """The names that tasks have passed to the kernel's `ran` since the last look."""

    def take():
        path = tmp_path / "ran.txt"
        names = path.read_text().split() if path.exists() else []
        path.write_text("")
        return names

    return take
