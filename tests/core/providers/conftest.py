import sys

import pytest

from epkit.providers.registry import registry


@pytest.fixture(autouse=True)
def fresh_registry():
    registry.cache_clear()
    yield
    registry.cache_clear()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a distribution with one module and its entry point, in a folder of its own."""
    names = []

    def install(name, source):
        info = tmp_path / name / f"{name}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[epkit]\n{name} = {name}\n")
        (info.parent / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(info.parent)
        names.append(name)
        registry.cache_clear()

    yield install
    for name in names:
        sys.modules.pop(name, None)
