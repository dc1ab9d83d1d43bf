"""The programs behind the servers: taken from PATH, or fetched into the cache with no change to the system."""

import fcntl
import os
import shutil
import subprocess
import tomllib
from pathlib import Path

from tests import environments

PROJECT = Path(__file__).parents[2]
PROVIDERS = """
    amazon apache-hdfs apache-hive apache-spark cncf-kubernetes docker google http microsoft-azure mysql papermill
    postgres slack sqlite
"""
AZURITE = "azurite@3.37.0"


def providers_python():
    """Airflow 3, the providers under test, and this checkout of flownb."""
    providers = [f"apache-airflow-providers-{name}" for name in PROVIDERS.split()]
    uncompiled = str(Path(__file__).with_name("uncompiled.txt"))
    airflow = environments.REQUIREMENTS["airflow3"][0]
    checkout = ["--excludes", uncompiled, "-e", f"{PROJECT}[lab,dask,celery]", "aiosmtpd", "kubernetes-validate"]
    return environments.ensure("providers", [airflow, *providers, *checkout, *_dependencies()])


def airflow2_python():
    """Airflow 2, which brings the SQL, HTTP and SMTP providers, and this checkout of flownb."""
    airflow = environments.REQUIREMENTS["airflow2"][0]
    return environments.ensure("providers2", [airflow, "-e", str(PROJECT), *_dependencies()])


def emulators_python():
    return environments.ensure(
        "emulators", ["moto[server]", "gcp-storage-emulator", "bqemulator==1.4.0", "aiosmtpd", "numpy"]
    )


def spark_submit():
    return environments.ensure("spark", ["pyspark==4.1.2"]).with_name("spark-submit")


def postgres():
    return find("postgres", debian="postgresql", conda="postgresql")


def mariadb():
    return find("mariadbd", debian="mariadb-server-core")


def redis():
    return find("redis-server", debian="redis-server", conda="redis-server")


def rabbitmq():
    """Its own script, not Debian's wrapper, which changes to the system's user and folders."""
    root = find("rabbitmq-server", debian="rabbitmq-server").parents[2]
    return root / "usr/lib/rabbitmq/bin/rabbitmq-server"


def java():
    return find("java", conda="openjdk=17")


def fetch_all():
    """Fetch what is missing. It has to come before the variables of `servers.running` cut off the network."""
    for fetch in (emulators_python, spark_submit, postgres, mariadb, redis, java, azurite):
        fetch()


def azurite():
    """The command that starts Azurite's blob service."""
    folder = environments.CACHE / AZURITE
    script = folder / "node_modules" / "azurite" / "dist" / "src" / "blob" / "main.js"
    if not (folder / "done").exists():
        npm = find("npm", conda="nodejs")
        search = {"PATH": f"{npm.parent}{os.pathsep}{os.environ['PATH']}"}
        install = [npm, "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", AZURITE]
        subprocess.run(install, check=True, env=os.environ | search)
        (folder / "done").touch()
    return [find("node", conda="nodejs"), script]


def find(name, debian=None, conda=None):
    """The program `name`: on PATH, else out of Debian's package, else out of conda-forge's."""
    if found := shutil.which(name) or _within(Path("/"), name):
        return Path(found).resolve()
    failures = []
    for tool, package, fetch in [("apt-get", debian, _unpack_debian), ("micromamba", conda, _create_conda)]:
        if not (package and shutil.which(tool)):
            continue
        folder = environments.CACHE / f"{tool}-{package}"
        folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(f"{folder}.lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not (folder / "done").exists():
                    fetch(package, folder)
                    (folder / "done").touch()
        except subprocess.CalledProcessError as error:
            failures.append(f"\n{tool} could not fetch {package}: {error.stderr}")
            continue
        if found := _within(folder, name):
            return found
    way = f", or install micromamba so that they can fetch {conda}" if conda else ""
    raise RuntimeError(f"The tests need the program {name}. Put it on PATH{way}." + "".join(failures))


def library_path(program):
    """Where a program unpacked from Debian's packages finds the libraries unpacked with it."""
    roots = [folder for folder in program.parents if folder.name.startswith("apt-get-")]
    libraries = [str(folder) for root in roots for folder in root.glob("**/lib/*-linux-gnu*")]
    return {"LD_LIBRARY_PATH": os.pathsep.join(libraries)} if libraries else {}


def outside_home(program, folder):
    """A fetched program copied into `folder`, where another user can run it."""
    if not program.is_relative_to(environments.CACHE):
        return program
    inside = program.relative_to(environments.CACHE)
    skipped = shutil.ignore_patterns("lists", "archives")
    shutil.copytree(environments.CACHE / inside.parts[0], folder / inside.parts[0], symlinks=True, ignore=skipped)
    return folder / inside


def _within(root, name):
    """Debian keeps servers off a user's PATH."""
    patterns = ("bin", "sbin", "usr/*bin", "usr/lib/postgresql/*/bin")
    return next((found for pattern in patterns for found in root.glob(f"{pattern}/{name}")), None)


def _dependencies():
    """Listed in the environment's stamp, so that it is rebuilt when the project's dependencies change."""
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    return [*project["dependencies"], "pytest", "pytest-timeout", "uv"]


def _unpack_debian(package, folder):
    """Unpack a package and the dependencies that the system lacks. It needs no root and starts no service."""
    for name in ("lists", "cache/archives"):
        (folder / name / "partial").mkdir(parents=True, exist_ok=True)
    options = [f"Dir::State::lists={folder / 'lists'}", f"Dir::Cache={folder / 'cache'}", "Debug::NoLocking=1"]
    apt = ["apt-get", "--yes", *(word for option in options for word in ("-o", option))]
    _run(*apt, "update")
    _run(*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", package)
    for archive in (folder / "cache" / "archives").glob("*.deb"):
        _run("dpkg-deb", "--extract", archive, folder)


def _create_conda(package, folder):
    _run("micromamba", "create", "--yes", "--prefix", folder, "--override-channels", "-c", "conda-forge", package)


def _run(*command):
    subprocess.run(command, check=True, capture_output=True, text=True)


def libraries_python():
    """Airflow 3 with libraries that build DAGs from its classes, and this checkout of flownb."""
    airflow = environments.REQUIREMENTS["airflow3"][0]
    libraries = ["astronomer-cosmos==1.15.*", "dag-factory==1.1.*", "duckdb", "pytest", "pytest-timeout"]
    return environments.ensure("libraries", [airflow, *libraries, "-e", str(PROJECT)])


def dbt():
    """dbt for DuckDB. Its requirements and Airflow's don't fit in one environment."""
    return environments.ensure("dbt", ["dbt-core<1.12", "dbt-duckdb"]).with_name("dbt")
