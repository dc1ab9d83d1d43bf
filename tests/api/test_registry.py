import gc

from flownb import DAG
from flownb.api import registry


def test_a_dag_that_is_collected_while_the_others_are_listed_is_left_out(monkeypatch):
    class Collecting(type(registry.dags)):
        """Each way of reading it meets a collection after the first id."""

        def keys(self):
            found = list(super().keys())
            gc.collect()
            return found

        def items(self):
            for item in super().items():
                gc.collect()
                yield item

    monkeypatch.setattr(registry, "dags", Collecting())
    kept, dropped = DAG("kept"), DAG("dropped")
    del dropped
    assert registry.snapshot() == {"kept": kept}
