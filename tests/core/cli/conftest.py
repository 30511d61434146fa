import pytest
from click.testing import CliRunner

import epkit
from epkit.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `epkit`, in an empty folder, with `model` saved there as m.onnx."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, model=None, status=0):
        if model is not None:
            (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
        result = CliRunner().invoke(
            main, [*line.split(), *more], catch_exceptions=False, color=True
        )
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture
def install():
    names = []

    def register(factory):
        epkit.register_execution_provider(factory)
        names.append(factory.name)
        return factory

    yield register
    for name in names:
        epkit.unregister_execution_provider(name)
