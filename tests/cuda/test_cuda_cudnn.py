"""What cuDNN may be asked to do."""

import pytest
from onnx import TensorProto

from benchmarks.cuda_first_contact.checks import FLOAT, HALF
from benchmarks.cuda_first_contact.sessions import expect_as_on_cpu
from epkit_api import ProviderError
from epkit_cuda.nvidia import cudnn
from epkit_cuda.nvidia.calls import Convolution
from tests.support.models import floats, make_model, node


def pieces_of(factory, images, channels, filters, side):
    call = Convolution(
        *(TensorProto.FLOAT16, 0, 1, 1, images, channels, side, side, filters),
        *(3, 3, 1, 1, 1, 1, 1, 1, side, side),
    )
    device = factory.device_at(0)
    with device:
        pieces = device.cudnn.prepare(call).pieces
    described = factory.stack.cudnn.objects
    return [
        (
            described[piece.descriptors.input.handle]["shape"][0],
            piece.input_offset,
            piece.output_offset,
        )
        for piece in pieces
    ]


def test_a_batch_is_split_once_either_tensor_reaches_two_billion_elements(factory):
    assert pieces_of(factory, 127, 64, 64, 512) == [(127, 0, 0)]
    assert pieces_of(factory, 128, 64, 1, 512) == [(127, 0, 0), (1, 127 * 2**25, 127 * 2**19)]
    assert pieces_of(factory, 128, 1, 64, 512) == [(127, 0, 0), (1, 127 * 2**19, 127 * 2**25)]


def test_one_image_that_is_too_large_is_an_error_with_a_cure(factory):
    with pytest.raises(ProviderError, match=r"too large for cuDNN.*use_cudnn=0"):
        pieces_of(factory, 1, 128, 1, 4096)


@pytest.mark.parametrize(("dtype", "pieces"), [(FLOAT, 2), (HALF, 3)], ids=str)
def test_the_pieces_of_a_batch_start_aligned_and_make_the_whole(
    factory, monkeypatch, dtype, pieces
):
    factory.stack.cudnn.most_elements = 13 * 75
    monkeypatch.setattr(cudnn, "MOST_ELEMENTS", 13 * 75)
    feeds = {"x": floats(21, 3, 5, 5).astype(dtype), "w": floats(5, 3, 3, 3).astype(dtype)}
    model = make_model([node("Conv", "x w", "y")], feeds, "y")
    expect_as_on_cpu(factory, model.SerializeToString(), feeds)
    assert factory.stack.cudnn.convolutions == pieces
