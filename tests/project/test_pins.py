from pathlib import Path

import pytest

import flownb
from flownb import project
from flownb.model.errors import FlownbError


@pytest.mark.parametrize(
    ("name", "text", "pin"),
    [
        ("requirements.txt", "apache-airflow<3", 2),
        ("requirements.txt", "apache-airflow < 3, >= 2.9  # not yet", 2),
        ("requirements.txt", "\ufeffApache_Airflow[amazon, google]==2.10.5 \\\r\n --hash=sha256:00", 2),
        ("requirements.txt", "apache-airflow<=2.11.2", 2),
        ("requirements.txt", "apache-airflow>=2.9,!=3.*", 2),
        ("requirements.txt", "apache-airflow==1.10.15", 2),
        ("requirements.txt", "apache-airflow>=3.0.0rc1", 3),
        ("requirements.txt", "apache-airflow-task-sdk", 3),
        ("requirements.txt", "apache-airflow==2.9.0; python_version<'3'\napache-airflow==3.1.0; python_version>'3'", 3),
        ("requirements.txt", '-c "https://example.com/airflow/constraints-2.10.1/constraints-3.11.txt"', 2),
        ("requirements.txt", "apache-airflow>=2.9", None),
        ("requirements.txt", "apache-airflow<3.1", None),
        ("requirements.txt", "# apache-airflow==2.9.0\napache-airflow-providers-http==2.0.0", None),
        ("requirements.txt", "-r requirements.txt", None),
        ("pyproject.toml", '[project]\ndependencies = ["pandas<3", "apache-airflow (>=2.9,<3.0)"]', 2),
        ("pyproject.toml", '[dependency-groups]\ndev = ["apache-airflow~=2.9"]', 2),
        ("pyproject.toml", '[tool.poetry.dependencies]\napache-airflow = {extras = ["s3"], version = "^2.9"}', 2),
        ("pyproject.toml", '[tool.poetry.dependencies]\napache-airflow = ">=2.9,<3"', 2),
        ("pyproject.toml", '[tool.poetry.dependencies]\napache-airflow = "3.1.0"', 3),
        ("Pipfile", '[packages]\napache-airflow = "==2.9.3"', 2),
        ("environment.yml", "dependencies:\n  - airflow=2.9", 2),
        ("Dockerfile", 'FROM python\nRUN pip install "apache-airflow<3" pandas', 2),
        ("Dockerfile", "ARG AIRFLOW_VERSION=2.9.3\nFROM apache/airflow:${AIRFLOW_VERSION}", 2),
        ("Dockerfile", "FROM quay.io/astronomer/astro-runtime:12.6.0", 2),
        ("Dockerfile", "FROM astrocrpublic.azurecr.io/runtime:3.0-1", 3),
        ("compose.yaml", "image: ${AIRFLOW_IMAGE_NAME:-apache/airflow:slim-2.10.5}", 2),
    ],
)
def test_a_pin_counts_if_it_admits_one_major_version(name, text, pin):
    Path(name).write_text(text)
    assert project.airflow_pin() == pin


def test_a_pin_is_found_in_an_included_file():
    Path("requirements").mkdir()
    Path("requirements/base.txt").write_text("apache-airflow<3")
    Path("requirements.txt").write_text("-r requirements/base.txt")
    assert flownb.DAG("d").dialect.version == 2


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
@pytest.mark.parametrize("name", ["requirements.txt", "pyproject.toml", "dags/.airflowignore", "dags/a.py"])
def test_a_file_that_cannot_be_decoded_is_named(name, encoding, recwarn):
    Path("dags").mkdir()
    Path("dags/a.py").write_text("from airflow import DAG\ndag = DAG('a')")
    Path(name).write_text("# airflow dag\r\n", encoding)
    try:
        (message,) = flownb.load("dags").errors.values()
    except FlownbError as error:
        message = str(error)
    assert name in message
    assert "UTF-8" in message
