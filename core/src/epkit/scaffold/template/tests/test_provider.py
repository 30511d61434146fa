import numpy as np
import onnx

import epkit
from epkit.testing import check_provider

MODEL = """
<ir_version: 10, opset_import: ["" : 21]>
example (float[n] x) => (float[n] y) {
    squared = Mul(x, x)
    y = Cos(squared)
}
"""


def test_it_conforms() -> None:
    check_provider("acme").assert_passed()


def test_it_shares_a_model_with_the_cpu() -> None:
    model = onnx.parser.parse_model(MODEL).SerializeToString()
    session = epkit.InferenceSession(model, providers=["acme", "cpu"])
    x = np.arange(3, dtype=np.float32)
    np.testing.assert_allclose(session.run(None, {"x": x})[0], np.cos(x * x), rtol=1e-5)
    placement = session.placement()
    assert placement["Mul_0"].provider == "AcmeExecutionProvider"
    assert "no kernel" in placement["Cos_0"].refusals["AcmeExecutionProvider"]
