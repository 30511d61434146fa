"""What a run costs around its kernels. The kernels' variants allocate differently, in Python."""

import functools

from tests.support.caches import Bound, group_query, lines_run_by
from tests.support.native import cpu_session


def test_a_step_takes_no_python_for_each_cache():
    def lines(layers):
        decoder = group_query(layers)
        bound = Bound(cpu_session(decoder.model), decoder)
        for count in (5, 1):
            bound.step(count)
        return lines_run_by(functools.partial(bound.run, bound.feeds(1)))

    assert lines(2) == lines(9)
