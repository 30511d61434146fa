import math

import numpy as np
import pytest

from tests.support.models import floats, make_model, node
from tests.support.native import builds, cpu_session, run_with_steps

COUNT = 400_003
SURE = 7 / math.sqrt(COUNT)  # seven standard errors


@pytest.mark.parametrize("build", builds())
def test_noise_is_normal_and_never_repeats(build):
    nodes = [node("RandomNormalLike", "x", name, mean=3.0, scale=0.5) for name in "yz"]
    session = cpu_session(make_model(nodes, {"x": (np.float32, ["n"])}, "y z"), kernels=build)
    (y, z), steps = run_with_steps(session, {"x": floats(COUNT)})
    again = session.run(["y"], {"x": floats(COUNT)})[0]
    assert steps == ["normal_noise"] * 2
    y, z, again = ((drawn.astype(float) - 3) * 2 for drawn in (y, z, again))
    for bound in (-3, -2, -1, -0.3, 0, 0.3, 1, 2, 3):
        wanted = (1 + math.erf(bound / math.sqrt(2))) / 2
        assert abs((y < bound).mean() - wanted) < SURE * math.sqrt(wanted * (1 - wanted))
    for other in (z, again, np.roll(y, 1), np.roll(y, 16)):
        assert abs((y * other).mean()) < SURE
    assert session.run(["y"], {"x": floats(0)})[0].shape == (0,)


def test_a_seed_keeps_numpys_stream():
    model = make_model([node("RandomNormal", "", "y", shape=[5], seed=7.0)], {}, "y")
    wanted = np.random.RandomState(7).standard_normal(5).astype(np.float32)
    np.testing.assert_array_equal(cpu_session(model).run(None, {})[0], wanted)
