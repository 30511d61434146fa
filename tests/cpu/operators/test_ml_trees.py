import gc
import tracemalloc

import numpy as np
import pytest
from onnx.numpy_helper import from_array

import epkit
from epkit_api.errors import InvalidArgument, InvalidModel, RunError
from epkit_api.ops.ml import forest
from tests.support.forests import ML, TESTS, indicator, random_forest, stump, votes
from tests.support.models import floats, single_op
from tests.support.oracles import assert_same, check_inference, run_onnxruntime, run_op, run_plain

ML5 = {**ML, "domains": {"ai.onnx.ml": 5}}
LEFT_AND_RIGHT = np.float32([[0], [1]])


def assert_like_onnxruntime(op_type, x, **attributes):
    model, feeds = single_op(op_type, x, **ML, **attributes)
    check_inference(model, feeds)
    assert_same(run_plain(model, feeds), run_onnxruntime(model, feeds))


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(("targets", "one_vote"), [(1, True), (3, False), (9, True)])
def test_regressors(aggregate, targets, one_vote):
    assert_like_onnxruntime(
        "TreeEnsembleRegressor",
        np.round(floats(3000, 4)),
        n_targets=targets,
        aggregate_function=aggregate,
        base_values=floats(targets).tolist(),
        **random_forest("target", targets, one_vote=one_vote),
    )


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_boosting_with_a_tree_for_each_class(transform, dtype):
    assert_like_onnxruntime(
        "TreeEnsembleClassifier",
        np.round(floats(50, 8)).astype(dtype)[:, ::2],
        outputs=2,
        classlabels_strings=list("abcdef"),
        base_values=floats(6).tolist(),
        post_transform=transform,
        **random_forest("class", 6, one_vote=True),
    )


@pytest.mark.parametrize("mode", TESTS)
@pytest.mark.parametrize("threshold", [0.0, 0.1, 1e300, -1e300, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_comparisons_are_exact_for_double_thresholds(mode, threshold, dtype):
    near = np.array([0, 0.1, np.inf, -np.inf], dtype)
    x = np.concatenate([near, np.nextafter(near, dtype(9)), np.nextafter(near, dtype(-9))])
    attributes = indicator(
        nodes_modes=[mode, "LEAF", "LEAF"],
        nodes_values=None,
        nodes_values_as_tensor=from_array(np.array([threshold, 0, 0])),
    )
    [y] = run_plain(*single_op("TreeEnsembleRegressor", x[:, None], **attributes))
    assert y.ravel().tolist() == [TESTS[mode](value, threshold) for value in x.tolist()]


@pytest.mark.parametrize("mode", TESTS)
@pytest.mark.parametrize("flag", [None, 0, 1])
def test_a_missing_value_follows_its_flag_in_every_mode(mode, flag):
    flags = None if flag is None else [flag, 0, 0]
    tree = indicator(nodes_modes=[mode, "LEAF", "LEAF"], nodes_missing_value_tracks_true=flags)
    [y] = run_op("TreeEnsembleRegressor", np.float32([[np.nan]]), **tree)
    assert y.item() == bool(flag)


def sigmoids(*margins):
    return [[1 / (1 + np.exp(margin)), 1 / (1 + np.exp(-margin))] for margin in margins]


@pytest.mark.parametrize(
    ("weights", "base", "transform", "labels", "scores"),
    [
        pytest.param((0.25, 0.75), None, "NONE", [5, 7], [[0.75, 0.25], [0.25, 0.75]], id="forest"),
        pytest.param((0.5, 0.0), None, "NONE", [5, 5], [[0.5, 0.5], [1, 0]], id="tie"),
        pytest.param((-1.0, 0.25), None, "NONE", [5, 7], [[1, -1], [-0.25, 0.25]], id="margins"),
        pytest.param((-1.0, 0.25), None, "LOGISTIC", [5, 7], sigmoids(-1, 0.25), id="lightgbm"),
        pytest.param((0.1, 0.2), None, "LOGISTIC", [7, 7], sigmoids(0.1, 0.2), id="all positive"),
        pytest.param((-1.0, 1.0), [1.5], "LOGISTIC", [7, 7], sigmoids(0.5, 2.5), id="xgboost"),
        pytest.param((0.5, 2.0), [-1.0], "LOGISTIC", [5, 7], sigmoids(-0.5, 1), id="low base"),
        pytest.param(
            (-1.0, 2.0), [-1.0, -1.0], "LOGISTIC", [5, 7], sigmoids(-2, 1), id="two bases"
        ),
        pytest.param((-1.0, 0.25), None, "SOFTMAX", [5, 7], sigmoids(-2, 0.5), id="softmax"),
    ],
)
def test_two_classes_with_one_score(weights, base, transform, labels, scores):
    tree = stump(**votes("class", (0, 1, 0, weights[0]), (0, 2, 0, weights[1])))
    settings = {"classlabels_int64s": [5, 7], "base_values": base, "post_transform": transform}
    got = run_op("TreeEnsembleClassifier", LEFT_AND_RIGHT, outputs=2, **tree, **settings)
    assert_same(got, [np.int64(labels), np.float32(scores)])


def test_two_classes_with_a_score_each():
    tree = stump(**votes("class", (0, 1, 0, 0.75), (0, 1, 1, 0.25), (0, 2, 1, 1.0)))
    settings = {"classlabels_int64s": [5, 7], "base_values": [0.5, 0.25]}
    got = run_op("TreeEnsembleClassifier", LEFT_AND_RIGHT, outputs=2, **tree, **settings)
    assert_same(got, [np.int64([5, 7]), np.float32([[1.25, 0.5], [0.5, 1.25]])])


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_a_target_without_votes_has_its_base_value(aggregate):
    """The specification adds it to every prediction, though ONNX Runtime gives 0 here."""
    tree = indicator(n_targets=2, base_values=[10.0, 20.0], aggregate_function=aggregate)
    [y] = run_op("TreeEnsembleRegressor", LEFT_AND_RIGHT, **tree)
    assert y.tolist() == [[11, 20], [10, 20]]


def test_the_transform_applies_to_a_single_target():
    [y] = run_op("TreeEnsembleRegressor", LEFT_AND_RIGHT, **indicator(post_transform="LOGISTIC"))
    assert_same(y, np.float32(sigmoids(1, 0))[:, 1:])


def test_votes_of_one_leaf_add_up_unless_one_is_merely_repeated():
    entries = (0, 1, 0, 3.0), (0, 1, 0, 3.0), (0, 2, 0, 2.0), (0, 2, 0, 5.0), (0, 0, 0, 100.0)
    [y] = run_op("TreeEnsembleRegressor", LEFT_AND_RIGHT, **indicator(**votes("target", *entries)))
    assert y.tolist() == [[3], [7]]


def test_ids_in_any_order_a_shared_subtree_and_a_lone_leaf():
    forest = {
        "nodes_treeids": [9, 4, 9, 9, 9],
        "nodes_nodeids": [30, 30, 20, 10, 40],
        "nodes_featureids": [-1, 99, 0, 0, 0],
        "nodes_modes": ["LEAF", "LEAF", "BRANCH_EQ", "BRANCH_EQ", "LEAF"],
        "nodes_values": [0.0, 0.0, 3.0, 1.0, 0.0],
        "nodes_truenodeids": [-1, 0, 30, 30, 0],
        "nodes_falsenodeids": [-1, 0, 40, 20, 0],
        **votes("target", (9, 40, 0, 2.0), (4, 30, 0, 10.0), (9, 30, 0, 1.0)),
    }
    [y] = run_op("TreeEnsembleRegressor", np.float32([[1], [2], [3]]), **forest, **ML)
    assert y.tolist() == [[11], [12], [11]]


@pytest.mark.parametrize(("shape", "rows"), [((0, 4), 0), ((4,), 1)])
def test_no_rows_and_a_vector(shape, rows):
    forest = random_forest("class", 3) | {"classlabels_int64s": [1, 2, 3]}
    labels, scores = run_op("TreeEnsembleClassifier", floats(*shape), outputs=2, **forest, **ML)
    assert (labels.shape, scores.shape) == ((rows,), (rows, 3))


def test_rules_give_sizes():
    forest = random_forest("class", 3) | {"classlabels_strings": list("abc")}
    model, feeds = single_op("TreeEnsembleClassifier", floats(5, 4), outputs=2, **forest, **ML)
    graph = check_inference(model, feeds)[1]
    rows, (labels, scores) = graph.inputs[0].shape[0], graph.outputs
    assert (labels.dtype, labels.shape, scores.shape) == (object, (rows,), (rows, 3))


def test_memory_does_not_grow_with_rows_times_trees():
    rows, trees = 20_000, 100
    forest = random_forest("target", 1, trees=trees)
    model, feeds = single_op("TreeEnsembleRegressor", floats(rows, 4), **forest, **ML)
    tracemalloc.start()
    try:
        run_plain(model, feeds)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < rows * trees * 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_modes": ["BRANCH_LT", "BRANCH_GT", "LEAF"]}, "cycle"),
        ({"nodes_falsenodeids": [7, 0, 0]}, "leads to node 7 of tree 0, which does not exist"),
        ({"nodes_treeids": [0, 0, 1]}, "leads to node 2 of tree 0"),
        ({"nodes_falsenodeids": [2**32 + 2, 0, 0]}, "32 bits"),
        ({"nodes_nodeids": [0, 1, 1]}, "two nodes with the id 1"),
        ({"nodes_values": [0.5]}, "'nodes_values' must have 3 entries, but has 1"),
        ({"nodes_modes": ["BRANCH_ODD", "LEAF", "LEAF"]}, "mode 'BRANCH_ODD'"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1"),
        ({"nodes_featureids": [1, 0, 0]}, "at least 2 features, but the input has 1"),
        ({"target_nodeids": [1, 5]}, "weight belongs to node 5"),
        ({"target_ids": [0, 1]}, "votes for target 1"),
        ({"base_values": [1.0, 2.0]}, "'base_values' must have 0 or 1 entries"),
        ({"aggregate_function": "MEDIAN"}, "'MEDIAN'"),
        ({"n_targets": 0}, "must be positive"),
    ],
)
def test_faulty_trees_are_refused(changes, message):
    model, feeds = single_op("TreeEnsembleRegressor", LEFT_AND_RIGHT, **indicator(**changes))
    with pytest.raises((InvalidModel, InvalidArgument), match=message):
        check_inference(model, feeds)
    with pytest.raises((InvalidModel, RunError), match=message):
        run_plain(model, feeds)


def sets(dtype, **changes):
    """x0 in {1, 4} gives 10. Otherwise x1 in {4, 7} gives 20, and the rest 30."""
    return {
        "n_targets": 1,
        "tree_roots": [0],
        "nodes_modes": from_array(np.uint8([6, 6])),
        "nodes_featureids": [0, 1],
        "nodes_splits": from_array(np.zeros(2, dtype)),
        "nodes_truenodeids": [0, 1],
        "nodes_trueleafs": [1, 1],
        "nodes_falsenodeids": [1, 2],
        "nodes_falseleafs": [0, 1],
        "nodes_missing_value_tracks_true": [0, 1],
        "membership_values": from_array(np.array([4, 1, np.nan, 7, 4, np.nan], dtype)),
        "leaf_targetids": [0, 0, 0],
        "leaf_weights": from_array(np.array([10, 20, 30], dtype)),
        **ML5,
        **changes,
    }


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_set_membership(dtype):
    x = np.array([[1, 0], [4, 7], [7, 7], [0, 4], [0, 1], [0, 0], [np.nan, np.nan]], dtype)
    [y] = run_op("TreeEnsemble", x, **sets(dtype))
    assert_same(y, np.array([[10], [10], [20], [20], [30], [30], [20]], dtype))


def test_an_empty_set_holds_nothing():
    members = from_array(np.float32([np.nan, 7, np.nan]))
    x = np.float32([[7, 7], [0, 0]])
    [y] = run_op("TreeEnsemble", x, **sets(np.float32, membership_values=members))
    assert y.tolist() == [[20], [30]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_falseleafs": [0, 0], "nodes_falsenodeids": [1, 0]}, "cycle"),
        ({"nodes_falsenodeids": [2, 2]}, "leads to node 2, but there are only 2"),
        ({"nodes_truenodeids": [0, 3]}, "leads to leaf 3"),
        ({"tree_roots": [-1]}, "root is node -1"),
        ({"nodes_modes": from_array(np.uint8([6, 7]))}, "mode 7"),
        ({"membership_values": from_array(np.float32([1, np.nan]))}, "2 sets, but holds 1"),
        ({"post_transform": 5}, "'post_transform' is 5"),
    ],
)
def test_faulty_trees_of_version_5_are_refused(changes, message):
    with pytest.raises(InvalidModel, match=message):
        run_op("TreeEnsemble", floats(1, 2), **sets(np.float32, **changes))


@pytest.mark.parametrize("native", [True, False])
def test_a_session_reads_its_forest_once_and_leaves_none_behind(native, monkeypatch):
    reads, read = [], forest._read_by_id
    monkeypatch.setattr(forest, "_read_by_id", lambda *given: reads.append(1) or read(*given))
    monkeypatch.setattr(forest, "_checked", {})
    trees = random_forest("target", 2)
    model, _ = single_op("TreeEnsembleRegressor", floats(3, 4), **ML, n_targets=2, **trees)
    providers = [("cpu", {"native": native})]
    session = epkit.InferenceSession(model.SerializeToString(), providers=providers)
    assert len(reads) == 1
    assert bool(forest._checked) != native
    del session
    gc.collect()
    assert not forest._checked
