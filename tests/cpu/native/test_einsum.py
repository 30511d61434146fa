import numpy as np
import pytest

from tests.support.models import floats, make_model, node
from tests.support.native import assert_native, cpu_session
from tests.support.oracles import assert_same

EQUATIONS = """ij,jk->ik ibh,hnd->ibnd ibnd,jbnd->bnij bnij,jbnd->ibnd ibnd,hnd->ibh i,j->ji i,i->
bqc,bchw->bqhw bhwc,hkc->bhwk ij,ij->ij ijk,jn->i ,ij->ji ij->ji ijk->kj ij->""".split()


def model_of(equation, constant=None):
    terms = equation.split("->")[0].split(",")
    inputs = {f"x{i}": (np.float32, list(term)) for i, term in enumerate(terms)}
    only = node("Einsum", " ".join(inputs), "y", equation=equation)
    return make_model(
        [only], {k: v for k, v in inputs.items() if k not in (constant or {})}, "y", constant
    )


def operands(equation, seed, choices):
    rng = np.random.default_rng(seed)
    sizes = {label: int(rng.choice(choices)) for label in sorted(set(equation))}
    terms = equation.split("->")[0].split(",")
    return {f"x{i}": floats(*map(sizes.get, term), seed=i) for i, term in enumerate(terms)}


@pytest.mark.parametrize("equation", EQUATIONS)
def test_any_sizes(equation):
    feeds = [
        operands(equation, seed, [2, 3, 5] if seed < 2 else [0, 1, 1, 17]) for seed in range(7)
    ]
    assert_native(model_of(equation), *feeds, atol=1e-4)


@pytest.mark.parametrize("equation", [text for text in EQUATIONS if "," in text])
@pytest.mark.parametrize("name", ["x0", "x1"])
def test_a_constant_operand(equation, name):
    feeds = operands(equation, 0, [2, 3, 5])
    assert_native(model_of(equation, {name: feeds.pop(name)}), feeds)


def test_an_axis_of_size_one_stretches():
    session = cpu_session(model_of("bij,bjk->bik"))
    for left, right in [((2, 3, 4), (2, 4, 5)), ((1, 3, 4), (2, 4, 5)), ((2, 3, 4), (2, 1, 5))]:
        a, b = floats(*left), floats(*right)
        assert_same(session.run(None, {"x0": a, "x1": b}), [np.einsum("bij,bjk->bik", a, b)])
