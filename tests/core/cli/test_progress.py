import os
import select
import sys

import epkit
from epkit.programs import progress
from tests.support.models import floats, single_op
from tests.support.platforms import needs_posix
from tests.support.providers import NumpyFactory, operators

MODEL = single_op("Neg", floats(2))[0].SerializeToString()


def read_until(screen, end):
    text = b""
    while end not in text:
        assert select.select([screen], [], [], 20)[0], text
        text += os.read(screen, 4096)
    return text


@needs_posix("pty")
def test_a_long_compile_shows_a_line_and_clears_it(monkeypatch):
    screen, terminal = os.openpty()
    shown = []

    def wait_for_the_line(_, run):
        shown.append(read_until(screen, b" s"))
        return run

    with os.fdopen(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        patch.setattr(progress, "_QUIET_SECONDS", 0.01)
        epkit.InferenceSession(
            MODEL, None, [NumpyFactory(operators("Neg"), wrap=wait_for_the_line)]
        )
        rest = read_until(screen, b" \r")
    os.close(screen)
    assert shown[0].startswith(b"\repkit: NumpyExecutionProvider is compiling 1 node")
    *_, line, blanks, end = (shown[0] + rest).split(b"\r")
    assert (blanks, end) == (b" " * len(line), b"")
    assert b"\n" not in shown[0] + rest


def test_a_pipe_gets_no_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    epkit.InferenceSession(MODEL, None, ["cpu"])
    assert capsys.readouterr().err == ""
