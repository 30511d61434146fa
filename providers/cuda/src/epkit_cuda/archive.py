"""A bundle's code: a zip file with a cubin for each kernel. In format 1 it is one cubin for all."""

import io
import zipfile
from collections.abc import Collection, Mapping

_ZIP = b"PK"


def packed(cubins: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, cubin in sorted(cubins.items()):
            archive.writestr(zipfile.ZipInfo(name), cubin)  # which has a fixed date
    return buffer.getvalue()


def unpacked(code: bytes, names: Collection[str]) -> dict[str, bytes]:
    """The cubin that holds each of these kernels."""
    if not code.startswith(_ZIP):
        return dict.fromkeys(names, code)
    with zipfile.ZipFile(io.BytesIO(code)) as archive:
        return {name: archive.read(name) for name in names}
