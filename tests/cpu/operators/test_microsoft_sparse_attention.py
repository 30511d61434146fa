import numpy as np
import pytest

from epkit_api.errors import RunError
from epkit_api.ops.contrib import MICROSOFT
from tests.support.contrib import int32, run_contrib
from tests.support.models import floats, single_op
from tests.support.oracles import assert_same

OPTIONS = {"num_heads": 4, "kv_num_heads": 2, "sparse_block_size": 4, "outputs": 3}
ROWS = np.array([[0, 1, 3, 5, 8], [0, 1, 2, 4, 6]], np.int32)
COLUMNS = np.array([[0, 0, 1, 1, 2, 0, 2, 3], [0, 1, 0, 2, 1, 3, -1, -1]], np.int32)


def inputs(count, lengths, is_packed=False):
    new = [floats(2, count, width, seed=seed) for seed, width in enumerate([64, 32, 32])]
    caches = [floats(2, 2, 16, 16, seed=seed) for seed in range(2)]
    for cache in caches:
        cache.swapaxes(1, 2)[np.arange(16) >= np.array(lengths)[:, None] - count] = 0
    new = [np.concatenate(new, 2), None, None] if is_packed else new
    sizes = int32(max(lengths)), int32(*lengths)
    return [*new, *caches, ROWS, COLUMNS, *sizes, np.cos(floats(16, 8)), np.sin(floats(16, 8))]


def ask_with_shared_caches(*arrays, **options):
    """ONNX Runtime runs this operator only in place."""
    model, feeds = single_op("SparseAttention", *arrays, domain=MICROSOFT, **options)
    import onnxruntime

    session = onnxruntime.InferenceSession(model.SerializeToString())
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in feeds.items()}
    binding = session.io_binding()
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y0")
    binding.bind_ortvalue_output("y1", values["x3"])
    binding.bind_ortvalue_output("y2", values["x4"])
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


@pytest.mark.parametrize(("count", "lengths"), [(14, [14, 14]), (1, [15, 15]), (1, [10, 10])])
@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("more", [{}, {"do_rotary": 1, "scale": 0.5}])
def test_prompts_and_steps(count, lengths, is_packed, more):
    arrays, options = inputs(count, lengths, is_packed), OPTIONS | more
    got = run_contrib("SparseAttention", *arrays, **options)
    assert_same(got, ask_with_shared_caches(*arrays, **options))


def test_each_sequence_takes_the_layout_at_its_own_position():
    """ONNX Runtime gives the shorter one another answer than it gives it alone."""
    got = run_contrib("SparseAttention", *inputs(1, [15, 10]), **OPTIONS)[0]
    for row, length in enumerate([15, 10]):
        assert_same(got[row], ask_with_shared_caches(*inputs(1, [length] * 2), **OPTIONS)[0][row])


@pytest.mark.parametrize(
    ("index", "array", "message"),
    [(7, int32(17), "allow 16"), (6, COLUMNS - 1, "no layout"), (5, ROWS * 2, "no layout")],
)
def test_bad_data(index, array, message):
    arrays = inputs(1, [3, 3])
    arrays[index] = array
    with pytest.raises(RunError, match=message):
        run_contrib("SparseAttention", *arrays, **OPTIONS)
