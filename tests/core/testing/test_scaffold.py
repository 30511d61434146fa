"""A vendor's first minutes: scaffold, install, list, test."""

import os
import subprocess
import sys

import pytest

from epkit import InvalidArgument
from epkit.scaffold import write_provider


def test_a_new_package_installs_is_listed_and_passes_its_tests(tmp_path):
    target = tmp_path / "site"
    path = os.pathsep.join([str(target), *filter(None, [os.environ.get("PYTHONPATH")])])

    def python(*arguments):
        command, environment = [sys.executable, *arguments], {**os.environ, "PYTHONPATH": path}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    command = ("-m", "epkit")
    python(*command, "new-provider", "zeta9")
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    python("-m", "pip", "install", *offline, "--target", target, "./epkit-zeta9")
    assert "Zeta9ExecutionProvider" in python(*command, "devices")
    assert "2 passed" in python("-m", "pytest", "-q", "epkit-zeta9")


def test_the_templates_name_is_gone(tmp_path):
    files = [path for path in write_provider("zeta", tmp_path).rglob("*") if path.is_file()]
    assert len(files) == 5
    for path in files:
        assert "acme" not in f"{path.relative_to(tmp_path)} {path.read_text()}".lower()


@pytest.mark.parametrize(
    "name", ["", "../up", 'a"b', "Acme", "9lives", "my-npu", "acme\n", "é", "a" * 33, "cpu", "api"]
)
def test_a_bad_or_taken_name_writes_nothing(name, tmp_path):
    with pytest.raises(InvalidArgument, match="name"):
        write_provider(name, tmp_path / "new")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("folder", [".", "README.md", "README.md/below"])
def test_nothing_is_overwritten(folder, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(InvalidArgument, match=r"not an empty folder|cannot write"):
        write_provider("zeta", tmp_path / folder)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
