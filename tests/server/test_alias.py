"""`alias_onnxruntime` and `epkit exec`, each in a process of its own."""

import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import epkit
from tests.support.platforms import IS_WINDOWS, needs_memory_maps, needs_posix
from tests.support.processes import eventually, is_alive

EXEC = ["-m", "epkit", "exec"]


@needs_memory_maps
def test_what_libraries_reach_for(python):
    python("""
        import importlib.metadata, importlib.util, pickle
        import numpy as np, psutil
        import epkit

        epkit.alias_onnxruntime()
        epkit.alias_onnxruntime()
        assert importlib.util.find_spec("onnxruntime").origin == "epkit"
        import onnxruntime as ort
        from onnxruntime import *
        from onnxruntime.capi import build_and_package_info
        from onnxruntime.transformers.io_binding_helper import TypeHelper

        assert InferenceSession is epkit.InferenceSession
        assert ort.__version__ == importlib.metadata.version("onnxruntime") != epkit.__version__
        assert not hasattr(build_and_package_info, "cuda_version")
        assert not hasattr(ort, "LoraAdapter")
        for function in (ort.set_seed, ort.set_default_logger_severity):
            assert pickle.loads(pickle.dumps(function)) is function

        class ByPath(ort.InferenceSession):
            def __getstate__(self):
                return {"path": self._model_path}

            def __setstate__(self, state):
                self.__init__(state["path"])

        session = pickle.loads(pickle.dumps(ByPath("model.onnx")))
        assert session._providers == ["CPUExecutionProvider"]
        assert TypeHelper.get_io_numpy_type_map(session)["x"] is np.float32
        assert TypeHelper.ort_type_to_numpy_type("tensor(bool)") is np.bool_
        try:
            session.run(None, {"x": np.zeros((1, 256))})
        except ort.capi.onnxruntime_pybind11_state.InvalidArgument:
            pass
        else:
            raise AssertionError("doubles were accepted")
        assert "onnxruntime_pybind11_state" not in str(psutil.Process().memory_maps())
    """)


def test_it_is_an_error_to_come_too_late():
    import onnxruntime

    with pytest.raises(epkit.EpkitError, match="imported already"):
        epkit.alias_onnxruntime()
    assert onnxruntime.InferenceSession is not epkit.InferenceSession


def test_exec_runs_a_program_as_python_would_and_reaches_its_children(python, monkeypatch):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import sys; sys.was_customized = True")
    monkeypatch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()), prepend=os.pathsep)
    program = """
        import multiprocessing, os, subprocess, sys

        def runtime():
            import onnxruntime
            return onnxruntime.InferenceSession.__module__.partition(".")[0]

        if __name__ == "__main__":
            assert sys.was_customized and "numpy" not in sys.modules
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(runtime(), pool.apply(runtime), *sys.argv, flush=True)
            code = "import program; print(program.runtime())"
            subprocess.run([sys.executable, "-c", code], env=os.environ | {"EPKIT_ALIAS": "0"})
            sys.exit(7)
    """
    done = python(program, "--help", "-m", launcher=EXEC, status=7)
    assert done.stdout.splitlines() == ["epkit epkit program.py --help -m", "onnxruntime"]


REPORT = "import onnxruntime, sys; print(onnxruntime.__spec__.origin, *sys.argv[1:]); sys.exit(7)"


def executable(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, "utf-8")
    Path(name).chmod(0o755)


SHEBANGS = needs_posix("#! lines")


@pytest.mark.parametrize(
    "launch",
    [
        pytest.param(["-m", "report"], id="module"),
        pytest.param(["-c", REPORT], id="code"),
        pytest.param(["python", "report.py"], id="python"),
        pytest.param([sys.executable, "-c", REPORT], id="interpreter"),
        pytest.param(["serve"], id="console script"),
        pytest.param(["./wrapper.sh"], id="shell script", marks=SHEBANGS),
        pytest.param(["./foreign"], id="shebang", marks=SHEBANGS),
    ],
)
def test_exec_runs_each_kind_of_program(python, monkeypatch, launch):
    Path("report.py").write_text(REPORT)
    Path("serve").mkdir()  # a project's folder often has the name of its command
    executable("bin/serve", f"#!{sys.executable}\n{REPORT}")
    executable("bin/serve.cmd", '@"%PYTHON%" report.py %*\n@exit /b %errorlevel%')
    executable("wrapper.sh", '#!/bin/sh\nexec serve "$@"')
    executable("foreign", f"#!/absent/bin/python\n{REPORT}")
    monkeypatch.setenv("PYTHON", sys.executable)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    done = python("", "-c", "--", "--help", launcher=[*EXEC, *launch], status=7)
    assert done.stdout == "epkit program.py -c -- --help\n"


def test_exec_passes_arguments_as_they_are(python):
    arguments = ["*.onnx", "~", "$PATH", "%PATH%", 'a "b" \\', "", "модель"]
    done = python("import sys; print(ascii(sys.argv[1:]))", *arguments, launcher=EXEC)
    assert done.stdout == f"{arguments!a}\n"


@needs_posix("signals between processes")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGPIPE"])
def test_exec_leaves_signals_to_the_program(name):
    pipes, number = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}, signal.Signals[name]
    with subprocess.Popen([sys.executable, *EXEC, "cat"], bufsize=0, **pipes) as process:
        process.stdin.write(b"ready\n")
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(number)
    assert process.returncode == -number


def test_killing_exec_kills_the_program():
    code = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
    with subprocess.Popen([sys.executable, *EXEC, "-c", code], stdout=subprocess.PIPE) as process:
        pid = int(process.stdout.readline())
        assert is_alive(pid)
        process.kill()
    eventually(lambda: not is_alive(pid))


def test_exec_names_a_program_that_it_cannot_find(python):
    assert "'absent' is no Python file" in python("", launcher=[*EXEC, "absent"], status=2).stderr


def test_exec_says_when_another_python_has_no_epkit(python, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create("other", symlinks=not IS_WINDOWS)
    other = str(Path("other/Scripts/python.exe" if IS_WINDOWS else "other/bin/python"))
    Path("onnxruntime.py").write_text("print('its own')")
    done = python("import onnxruntime", launcher=[*EXEC, other])
    assert done.stdout == "its own\n" and f"{other} has no epkit" in done.stderr
