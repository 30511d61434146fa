"""Token after token through a binding, as programs for ONNX Runtime do it."""

from typing import Any

import numpy as np

import epkit


class Decoding:
    """The ids and the mask come from the host, and the logits are bound to no buffer."""

    def __init__(
        self,
        session: epkit.InferenceSession,
        device: str,
        empty: np.ndarray,
        *,
        is_shared: bool,
        values: Any = epkit.OrtValue,
    ) -> None:
        """Each cache starts as `empty`, which has room for all tokens if it `is_shared`.

        For a session of ONNX Runtime's, `values` is its OrtValue.
        """
        self._session, self._device, self._is_shared = session, device, is_shared
        self._binding, self._has_run = session.io_binding(), False
        self._pasts = [each.name for each in session.get_inputs()][2:]
        self._logits, *self._presents = (each.name for each in session.get_outputs())
        self._binding.bind_output(self._logits, device)
        self._bind([values.ortvalue_from_numpy(empty.copy(), device, 0) for _ in self._pasts])

    def step(self, ids: np.ndarray, mask: np.ndarray) -> None:
        self._binding.bind_cpu_input("ids", ids)
        self._binding.bind_cpu_input("mask", mask)
        if self._has_run and not self._is_shared:
            self._bind(self._binding.get_outputs()[1:])
        self._binding.bind_output(self._logits, self._device)
        self._session.run_with_iobinding(self._binding)
        self._has_run = True

    def logits(self) -> np.ndarray:
        return self._binding.get_outputs()[0].numpy()

    def _bind(self, caches: list[epkit.OrtValue]) -> None:
        for past, present, value in zip(self._pasts, self._presents, caches, strict=True):
            self._binding.bind_ortvalue_input(past, value)
            if self._is_shared:
                self._binding.bind_ortvalue_output(present, value)
            else:
                self._binding.bind_output(present, self._device)
