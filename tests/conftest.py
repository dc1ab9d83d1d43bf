import pytest

from flownb.secrets import dotenv, masking


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a store, a working directory and a config folder of its own, and knows no other's secrets."""
    monkeypatch.setattr(masking, "_known", masking._Known())
    monkeypatch.setattr(dotenv._Applied, "path", None)
    monkeypatch.setenv("FLOWNB_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"
