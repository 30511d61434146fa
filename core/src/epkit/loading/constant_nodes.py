"""The tensor that a Constant node holds."""

from collections.abc import Mapping

import numpy as np

from epkit.loading import encoding
from epkit.loading.drafts import DraftNode
from epkit_api.errors import InvalidModel
from epkit_api.graph import Constant

_ELEMENTS: Mapping[str, tuple[type, ...]] = {
    "value_float": (float, int),
    "value_int": (int,),
    "value_string": (str, bytes),
}
_FORMS = frozenset(["value", "sparse_value", *_ELEMENTS, *(f"{form}s" for form in _ELEMENTS)])


def constant_of(node: DraftNode, attributes: Mapping[str, object]) -> Constant:
    forms = _FORMS.intersection(attributes)
    if len(forms) != 1 or len(node.outputs) != 1 or any(node.inputs):
        raise InvalidModel(f"{node}: it must have one value attribute, one output and no input")
    (form,) = forms
    value, element = attributes[form], form.removesuffix("s")
    if element not in _ELEMENTS:
        if isinstance(value, Constant):
            return value
    elif isinstance(value, tuple) == (form != element):
        items = value if isinstance(value, tuple) else (value,)
        if all(isinstance(item, _ELEMENTS[element]) for item in items[:1]):
            if element == "value_string":
                array = encoding.strings(item for item in items if isinstance(item, str | bytes))
            else:
                array = np.array(items, np.float32 if element == "value_float" else np.int64)
            return Constant.of(array if form != element else array.reshape(()))
    raise InvalidModel(f"{node}: the attribute '{form}' has the wrong type")
