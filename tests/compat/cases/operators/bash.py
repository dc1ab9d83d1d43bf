"""Bash's output, exit codes and environment."""

from words import *

with quick_dag(
    "bash", default_args={"owner": "me", "email": ["a@example.com"], "email_on_failure": False, "email_on_retry": False}
):

    def b(n, c, **k):
        return BashOperator(task_id=n, bash_command=c, **k)

    b("empty", "true")
    b("blank_last", "echo a; echo")
    b("spaces", "echo '  a  '")
    b("nonl", "printf a")
    b("stderr", "echo a; echo b >&2")
    b("cr", "printf 'a\\rb\\r\\n'")
    b("bad_utf", "printf 'a\\xffb'")
    b("latin", "printf '\\xe9'", output_encoding="latin-1")
    b("s99", "exit 99")
    b("s99_off", "exit 99", skip_on_exit_code=None)
    b("s_list", "exit 3", skip_on_exit_code=[3, 4])
    b("s0", "true", skip_on_exit_code=0)
    b("pipe", "false | true")
    b("first_fails", "false; echo x")
    b("signal", "kill -9 $$")
    b("nocmd", "nope_nope")
    b("cwd", "pwd", cwd="/usr")
    b("cwd_t", "pwd", cwd="/{{ 'usr' }}")
    b("cwd_bad", "pwd", cwd="/nope")
    b("cwd_empty", "ls | wc -l")
    b("env_only", "echo $A-$AIRFLOW_VAR_COLOUR", env={"A": "{{ ds }}"})
    b("env_add", "echo $A-$AIRFLOW_VAR_COLOUR", env={"A": "1"}, append_env=True)
    b("env_int", "echo $A", env={"A": 1})
    b("env_empty", "echo x$AIRFLOW_VAR_COLOUR", env={})
    b("ctx", "env | grep ^AIRFLOW_CTX | sort | xargs")
    b("proc", "echo 1", output_processor=lambda s: int(s) + 1)
    b("proc_bad", "echo x", output_processor=int)
    b("nopush", "echo 1", do_xcom_push=False)
    b("zero", "echo $0")
    b("long", "head -c 70000 /dev/zero | tr '\\0' a", output_processor=len)
    b("xarg", step("cmd", "echo hi"))
    b("slow", "sleep 20", execution_timeout=timedelta(seconds=0.4))
    b("nothing", "")

    @task.bash
    def d1(x, ds=None):
        return f"echo {x} {ds} {{{{ ds_nodash }}}}"

    d1(1)
    d1.override(task_id="dm").expand(x=[1, 2])
    task.bash(task_id="d_none")(lambda: None)()
    task.bash(task_id="d_empty")(lambda: " ")()
    task.bash(task_id="d_env", env={"A": "{{ ds }}"})(lambda: "echo $A")()
    task.bash(task_id="d_skip")(lambda: "exit 99")()
    task.bash(task_id="d_int")(lambda: 1)()
    task.bash(task_id="d_proc", output_processor=json.loads)(lambda: "echo [1]")()
