"""The magics, in a real kernel."""

from pathlib import Path

from tests.kernel import Kernel
from tests.pull import revenue
from tests.pull.stand_in import TOKEN


def test_a_run_is_pulled_debugged_and_resumed_among_other_dags(server, tmp_path):
    file = revenue.write(3)
    Path("dags/zoo.py").write_text("from airflow.sdk import DAG\ndag = DAG('zoo')")
    with Kernel(tmp_path) as kernel:
        kernel.run("%load_ext flownb\n%flow open dags/")
        kernel.run("graph = revenue.graph()")
        pulled = kernel.run(f"%flow pull {server.base}/dags/revenue/grid?dag_run_id={revenue.RUN_ID}&tab=logs")
        assert "convert[2] failed" in pulled.text and TOKEN not in pulled.text
        assert "('UK', 2.0)" in kernel.run("%flow debug", typed=["p region, rates['uk']", "q"]).text
        kernel.run("%flow inputs convert --map-index 2")
        assert kernel.value("region, len(orders)") == ("UK", 3)
        revenue.fix(file)
        kernel.run("%flow resume")
        assert kernel.value("revenue.get_run().output('total')") == 80
        assert "upstream_failed" in kernel.run("%flow compare").text


def test_a_notebooks_own_dag_takes_a_run_of_its_export(server, tmp_path):
    functions = revenue.text(3).partition("with DAG")[0]
    block = "orders = extract()\ntotal(convert.partial(orders=orders).expand(region=regions(orders)))"
    with Kernel(tmp_path) as kernel:
        kernel.run("%load_ext flownb")
        kernel.run(functions.replace("sum(amounts)", "max(amounts)"), cell="functions")
        kernel.run(f"%%dag revenue\n{block}", cell="dag")
        notes = kernel.run(f"%flow pull {server.url}").text
        assert "the Variable fx are here" in notes and "The code of total differs" in notes
        assert kernel.value("revenue.test_task('convert', map_index=1).output") == 10
