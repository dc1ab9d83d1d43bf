"""Definitions that work here and that a server would refuse: export says so."""

import pytest

import flownb
from flownb.exporter.errors import Refused
from tests.notebook_files import file


def export(settings, airflow=3):
    text = f"from flownb import DAG, Asset\nfrom datetime import datetime\nd = DAG('d', {settings}, airflow={airflow})"
    return flownb.export(file("source.py", text), "out.py")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("schedule=[Asset('postgres://db/orders')]", "postgres://HOST/DATABASE/SCHEMA/TABLE"),
        ("schedule=[Asset('s3:///orders')]", "s3://BUCKET"),
        ("schedule=[Asset('self')]", "can't be called self"),
        ("owner_links={'ann': 'example.com/ann'}", "owner_links has 'example.com/ann'"),
        ("owner_links={'ann': 'mailto:'}", "owner_links has 'mailto:'"),
    ],
)
def test_a_bad_asset_or_link_is_refused(settings, message):
    with pytest.raises(Refused, match=message):
        export(settings)


def test_good_ones_are_exported():
    links = "owner_links={'ann': 'mailto:ann@example.com', 'bo': 'https://example.com'}"
    assert export(f"schedule=[Asset('postgres://db/shop/public/orders'), Asset('s3://a/b/c')], {links}").written
    assert export("schedule=[Asset('postgres://db/orders')], start_date=datetime(2025, 1, 1)", airflow=2).written


def test_a_nul_in_an_argument_is_refused():
    text = "from flownb import DAG, task\nwith DAG('d'):\n    task(lambda ends: 1, task_id='t')(ends={'a': ['\\0']})"
    with pytest.raises(Refused, match="t has a NUL"):
        flownb.export(file("source.py", text), "out.py")
