"""Calls into ONNX Runtime, and calls from it. Statuses and exceptions turn into each other here."""

import contextlib
from collections.abc import Callable, Iterator

from epkit_api import EpkitError, InvalidArgument, ProviderError
from epkit_bridge.abi import CData, ErrorCode, ffi


def text_of(pointer: CData) -> str:
    return bytes(ffi.string(pointer)).decode(errors="surrogateescape") if pointer else ""


class Api:
    def __init__(self, table: CData) -> None:
        self.table, self.ep = table, table.GetEpApi()

    def check(self, status: CData) -> None:
        if status:
            message = text_of(self.table.GetErrorMessage(status))
            self.table.ReleaseStatus(status)
            raise ProviderError(f"ONNX Runtime: {message}")

    def get(self, function: str, *arguments: object) -> CData:
        """What the function writes through its last parameter."""
        callee = getattr(self.table, function)
        result = ffi.new(ffi.typeof(callee).args[-1])
        self.check(callee(*arguments, result))
        return result[0]

    def text(self, function: str, *arguments: object) -> str:
        return text_of(self.get(function, *arguments))

    def items(self, owner: str, what: str, subject: CData) -> list[CData]:
        """The list behind a pair of functions such as Node_GetNumInputs and Node_GetInputs."""
        count = self.get(f"{owner}_GetNum{what}", subject)
        callee = getattr(self.table, f"{owner}_Get{what}")
        array = ffi.new(f"{ffi.typeof(callee).args[1].item.cname}[]", count)
        self.check(callee(subject, array, count))
        return list(array)

    def pairs(self, pairs: CData) -> dict[str, str]:
        keys, values, count = ffi.new("char***"), ffi.new("char***"), ffi.new("size_t*")
        self.table.GetKeyValuePairs(pairs, keys, values, count)
        return {text_of(keys[0][i]): text_of(values[0][i]) for i in range(count[0])}

    @contextlib.contextmanager
    def owning(self, pointer: CData, kind: str) -> Iterator[CData]:
        try:
            yield pointer
        finally:
            getattr(self.table, f"Release{kind}")(pointer)


class Callbacks:
    """Fills structs with Python functions, and keeps those alive."""

    def __init__(self, api: Api, provider: str) -> None:
        self._api, self._provider = api, provider
        self._kept: list[CData] = []

    def plain(self, struct: CData, slot: str, function: Callable[..., object]) -> None:
        """For a slot with no status. The function is not given the struct."""
        self._fill(struct, slot, lambda _, *arguments: function(*arguments))

    def checked(self, struct: CData, slot: str, function: Callable[..., object]) -> None:
        """An exception becomes a status. Left to cffi it would give NULL, which means success."""
        # Bound now, since an exiting interpreter empties the modules.
        create_status, provider, success = self._api.table.CreateStatus, self._provider, ffi.NULL
        ours, invalid, codes = EpkitError, InvalidArgument, ErrorCode

        def call(_: CData, *arguments: object) -> CData:
            try:
                function(*arguments)
            except BaseException as error:
                # Not EP_FAIL, which onnxruntime's Python layer answers by moving to the CPU.
                code = codes.INVALID_ARGUMENT if isinstance(error, invalid) else codes.FAIL
                kind = "" if isinstance(error, ours) else f"{type(error).__name__}: "
                return create_status(code, f"{provider}: {kind}{error}".encode(errors="replace"))
            return success

        def on_error(*_: object) -> CData:
            return create_status(codes.FAIL, b"a Python provider was interrupted")

        self._fill(struct, slot, call, on_error)

    def _fill(
        self,
        struct: CData,
        slot: str,
        function: Callable[..., object],
        on_error: Callable[..., object] | None = None,
    ) -> None:
        callback = ffi.callback(ffi.typeof(getattr(struct, slot)), function, onerror=on_error)
        self._kept.append(callback)
        setattr(struct, slot, callback)
