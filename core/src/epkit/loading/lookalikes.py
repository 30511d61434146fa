"""What a file that is not an ONNX model looks like, and what to do about it."""

import re

from epkit.loading.storage import Storage

_HEAD_BYTES = 512

_EXPORT = "Export the model to ONNX"
_UNPACK = "Unpack it, and load the .onnx file inside"
_TO_BINARY = "Convert it to the binary format with onnx.load and onnx.save"

# The first pattern that matches the start of the file counts.
_KINDS = (
    (rb"\Z", "is empty (0 bytes). Download or export it again"),
    (
        rb"version https://git-lfs",
        "is a Git LFS pointer. Fetch the real file with `git lfs pull`",
    ),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|!--|\?xml)",
        "looks like a web page (HTML or XML). Download it again from the link to the raw file",
    ),
    (rb"PK\x03\x04.*data\.pkl", f"looks like a PyTorch checkpoint (a zipped pickle). {_EXPORT}"),
    (rb"PK(\x03\x04|\x05\x06)", f"looks like a zip archive. {_UNPACK}"),
    (rb"\x1f\x8b", f"looks like a gzip archive. {_UNPACK}"),
    (rb".{257}ustar", f"looks like a tar archive. {_UNPACK}"),
    (
        rb"BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf",
        f"looks like a compressed archive. {_UNPACK}",
    ),
    (rb"GGUF", "looks like a GGUF file, which holds no graph. Use an ONNX export of the model"),
    (rb".{4}ORTM", "is in ONNX Runtime's .ort format. Use the .onnx file that it was made from"),
    (rb".{4}TFL3", f"looks like a TensorFlow Lite model. {_EXPORT}"),
    (rb'.{4}\x00{4}\{\s*"', f"looks like a safetensors file, which holds no graph. {_EXPORT}"),
    (rb"\x80[\x02-\x05]", f"looks like a pickle, such as a PyTorch checkpoint. {_EXPORT}"),
    (rb"\x89HDF", f"looks like an HDF5 file, such as a Keras model. {_EXPORT}"),
    (rb"\x93NUMPY", "looks like a numpy array"),
    (rb'[\s<{"]*ir_?[vV]ersion', f"looks like an ONNX model written as text. {_TO_BINARY}"),
    (rb'\s*[\[{]\s*["{]', "looks like JSON, such as a configuration or a server's error"),
    (rb"\x00+\Z", "starts with nothing but zeros. Download or copy it again"),
    (rb"[\t\n\r\x20-\x7e]+\Z", "looks like plain text. Check the path, or download it again"),
)


def head_of(storage: Storage) -> bytes:
    return storage.read(0, min(_HEAD_BYTES, storage.size)).tobytes()


def lookalike(head: bytes) -> str | None:
    """A sentence about the file that starts with `head`, less its subject."""
    return next((words for start, words in _KINDS if re.match(start, head, re.DOTALL)), None)
