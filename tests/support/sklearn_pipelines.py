"""scikit-learn pipelines, fitted on generated data and exported by skl2onnx.

`exported(name)` builds any of `NAMES`. Compare a runtime's outputs with its `expected`, which is
scikit-learn's own answer, by `assert_same`.
"""

import functools
import warnings
from typing import NamedTuple

import numpy as np
import onnx
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

OPSETS = {"": 18, "ai.onnx.ml": 3}
TRAINING_ROWS, ROWS = 240, 300

NUMBERS = np.array([3, 7, 11, 20])
WORDS = np.array(["ant", "bee", "cat", "dog"], object)


class Exported(NamedTuple):
    model: onnx.ModelProto
    feeds: dict
    expected: list
    """scikit-learn's outputs, in the dtypes and structure of the model's."""


def measurements(rows=ROWS, features=6, *, gaps=False):
    """Features of different scales, and a noisy quantity that depends on them."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, features))
    y = x @ rng.standard_normal(features) + x[:, 0] * x[:, 1] + rng.normal(0, 0.5, rows)
    x = x * rng.uniform(0.5, 2, features) + rng.uniform(-1, 1, features)
    if gaps:
        x[rng.random(x.shape) < 0.15] = np.nan
    return x.astype(np.float32), y


def classes_of(y, labels):
    """Classes of unequal sizes, so that a model's prior is not zero."""
    shares = np.linspace(0, 1, len(labels) + 1)[1:-1] ** 1.4
    return labels[np.searchsorted(np.quantile(y, shares), y)]


def categories(choices):
    """Three columns, with a category in the last row that training never saw."""
    x = np.random.default_rng(0).choice(choices[:-1], (ROWS, 3))
    x[-1, 1] = choices[-1]
    return x, (x == choices[0]) @ [1.0, 2.0, -1.5]


def documents():
    """Sentences with mixed case and punctuation, and how much each is about the weather."""
    rng = np.random.default_rng(0)
    words = "Rain sun WIND cloud goal Match team score the and of 42 x_ray it's".split()
    sentences = [rng.choice(words, length) for length in rng.integers(1, 12, ROWS)]
    texts = [rng.choice([" ", ", ", " - "]).join(s) + rng.choice(list(".!?")) for s in sentences]
    texts[-2:] = "", "Nothing here was seen before"
    weather = [np.isin(sentence, words[:4]).mean() for sentence in sentences]
    return np.array(texts, object), np.array(weather)


def _classifier(estimator, labels, data=measurements, *, scores=None, zipmap=False, **options):
    x, y = data()
    estimator.fit(x[:TRAINING_ROWS], classes_of(y, labels)[:TRAINING_ROWS])
    feed = x[TRAINING_ROWS:]
    values = scores(estimator, feed) if scores else estimator.predict_proba(feed)
    values = values.astype(np.float32)
    if zipmap:
        values = [dict(zip(labels.tolist(), row, strict=True)) for row in values.tolist()]
    last = estimator[-1] if hasattr(estimator, "steps") else estimator
    if not isinstance(last, svm.LinearSVC):
        options["zipmap"] = zipmap
    model = _export(estimator, feed, {id(last): options})
    return Exported(model, {"X": feed}, [estimator.predict(feed).astype(labels.dtype), values])


def _margins(estimator, x):
    margins = estimator.decision_function(x)
    return margins if margins.ndim == 2 else np.stack([-margins, margins], axis=1)


def _reversed_margins(estimator, x):
    """skl2onnx leaves a two-class SVC's scores with libsvm's sign, unless asked for raw ones."""
    return -_margins(estimator, x)


def _regressor(estimator, data=measurements, *, targets=1):
    x, y = data()
    y = y if targets == 1 else np.stack([y * (k + 1) - k for k in range(targets)], axis=1)
    estimator.fit(x[:TRAINING_ROWS], y[:TRAINING_ROWS])
    feed = x[TRAINING_ROWS:]
    expected = estimator.predict(feed).astype(np.float32).reshape(-1, targets)
    return Exported(_export(estimator, feed), {"X": feed}, [expected])


def _transformer(estimator, data=measurements, **options):
    x, y = data()
    estimator.fit(x[:TRAINING_ROWS], y[:TRAINING_ROWS] > 0)
    feed = x[TRAINING_ROWS:]
    result = estimator.transform(feed)
    expected = (result.toarray() if hasattr(result, "toarray") else result).astype(np.float32)
    return Exported(_export(estimator, feed, {id(estimator): options}), {"X": feed}, [expected])


def _leaves():
    estimator = tree.DecisionTreeClassifier(max_depth=4, random_state=0)
    model, feeds, expected = _classifier(estimator, NUMBERS[:3], decision_leaf=True)
    return Exported(model, feeds, [*expected, estimator.apply(feeds["X"])[:, None]])


def _outliers():
    x, _ = measurements()
    estimator, feed = svm.OneClassSVM(nu=0.3).fit(x[:TRAINING_ROWS]), x[TRAINING_ROWS:]
    expected = [estimator.predict(feed), estimator.decision_function(feed).astype(np.float32)]
    return Exported(_export(estimator, feed), {"X": feed}, [e[:, None] for e in expected])


def _dictionaries():
    estimator = DictVectorizer(sparse=False).fit([{"height": 1.0, "age": 2.0}, {"weight": 3.0}])
    feed = {"weight": 70.5, "age": 31.0, "shoe": 44.0}
    types = [("X", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    model = convert_sklearn(estimator, initial_types=types, target_opset=OPSETS)
    return Exported(model, {"X": feed}, [estimator.transform([feed]).astype(np.float32)])


def _export(estimator, x, options=None):
    if x.dtype != object:
        return to_onnx(estimator, x[:1], options=options, target_opset=OPSETS)
    types = [("X", StringTensorType([None, *x.shape[1:]]))]
    return convert_sklearn(estimator, initial_types=types, options=options, target_opset=OPSETS)


def _seeded(kind, **settings):
    return kind(random_state=0, **settings)


def _forest(kind=ensemble.RandomForestClassifier):
    return _seeded(kind, n_estimators=10)


def _boosting(kind=ensemble.GradientBoostingClassifier):
    return _seeded(kind, n_estimators=12)


def _svc(**settings):
    return _seeded(svm.SVC, **settings)


def _columns():
    cleaning = make_pipeline(SimpleImputer(strategy="median"), preprocessing.StandardScaler())
    rest = make_pipeline(SimpleImputer(), preprocessing.MinMaxScaler())
    columns = make_column_transformer((cleaning, [0, 2, 3]), (rest, [1, 5]))
    return make_pipeline(columns, linear_model.LogisticRegression())


_with_gaps = functools.partial(measurements, gaps=True)
_words = functools.partial(categories, WORDS)
_numbers = functools.partial(categories, NUMBERS)
_logistic = linear_model.LogisticRegression


def _integers():
    x, y = measurements()
    return (x * 10).astype(np.int64), y


_BUILDERS = {
    "tree_leaves": _leaves,
    "forest_binary": lambda: _classifier(_forest(), NUMBERS[:2]),
    "forest_binary_strings_zipmap": lambda: _classifier(_forest(), WORDS[:2], zipmap=True),
    "forest_multiclass_zipmap": lambda: _classifier(_forest(), NUMBERS, zipmap=True),
    "forest_integer_input": lambda: _classifier(_forest(), NUMBERS[:2], _integers),
    "extra_trees_strings": lambda: _classifier(_forest(ensemble.ExtraTreesClassifier), WORDS[:3]),
    "forest_regressor": lambda: _regressor(_forest(ensemble.RandomForestRegressor)),
    "forest_regressor_targets": lambda: _regressor(
        _forest(ensemble.RandomForestRegressor), targets=3
    ),
    "boosting_binary": lambda: _classifier(_boosting(), NUMBERS[:2]),
    "boosting_binary_margins": lambda: _classifier(
        _boosting(), WORDS[:2], scores=_margins, raw_scores=True
    ),
    "boosting_multiclass_zipmap": lambda: _classifier(_boosting(), WORDS, zipmap=True),
    "boosting_regressor": lambda: _regressor(_boosting(ensemble.GradientBoostingRegressor)),
    "histogram_boosting_binary": lambda: _classifier(
        ensemble.HistGradientBoostingClassifier(max_iter=8), NUMBERS[:2], _with_gaps
    ),
    "histogram_boosting_multiclass": lambda: _classifier(
        ensemble.HistGradientBoostingClassifier(max_iter=5), NUMBERS[:3], _with_gaps
    ),
    "logistic_binary": lambda: _classifier(_logistic(), NUMBERS[:2]),
    "logistic_binary_strings_zipmap": lambda: _classifier(_logistic(), WORDS[:2], zipmap=True),
    "logistic_multiclass": lambda: _classifier(_logistic(), WORDS),
    "logistic_multiclass_zipmap": lambda: _classifier(_logistic(), NUMBERS, zipmap=True),
    "linear_svc_multiclass": lambda: _classifier(svm.LinearSVC(), WORDS[:3], scores=_margins),
    "linear_regression": lambda: _regressor(linear_model.LinearRegression()),
    "ridge_targets": lambda: _regressor(linear_model.Ridge(), targets=2),
    "svc_binary": lambda: _classifier(_svc(), NUMBERS[:2], scores=_reversed_margins),
    "svc_binary_margins": lambda: _classifier(
        _svc(kernel="linear"), WORDS[:2], scores=_margins, raw_scores=True
    ),
    "svc_binary_probabilities": lambda: _classifier(_svc(probability=True), WORDS[:2], zipmap=True),
    "svc_pairs": lambda: _classifier(
        _svc(kernel="poly", coef0=0.5, decision_function_shape="ovo"), NUMBERS, scores=_margins
    ),
    "svc_one_against_rest": lambda: _classifier(_svc(), NUMBERS[:3], scores=_margins),
    "svc_multiclass_probabilities": lambda: _classifier(_svc(probability=True), NUMBERS),
    "svr": lambda: _regressor(svm.SVR()),
    "svr_sigmoid": lambda: _regressor(svm.NuSVR(kernel="sigmoid", gamma=0.02, coef0=0.1)),
    "one_class_svm": _outliers,
    "standard_scaler": lambda: _transformer(preprocessing.StandardScaler()),
    "robust_scaler": lambda: _transformer(preprocessing.RobustScaler()),
    "max_abs_scaler": lambda: _transformer(preprocessing.MaxAbsScaler()),
    "normalizer_l1": lambda: _transformer(preprocessing.Normalizer("l1")),
    "normalizer_l2": lambda: _transformer(preprocessing.Normalizer("l2")),
    "binarizer": lambda: _transformer(preprocessing.Binarizer(threshold=0.25)),
    "select_features": lambda: _transformer(SelectKBest(k=3)),
    "imputer": lambda: _transformer(SimpleImputer(), _with_gaps),
    "one_hot_strings": lambda: _transformer(
        preprocessing.OneHotEncoder(handle_unknown="ignore"), _words
    ),
    "one_hot_integers": lambda: _transformer(
        preprocessing.OneHotEncoder(handle_unknown="ignore"), _numbers
    ),
    "ordinal_strings": lambda: _transformer(
        preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), _words
    ),
    "neighbors_by_cdist": lambda: _classifier(KNeighborsClassifier(), NUMBERS[:3], optim="cdist"),
    "feature_hasher": lambda: _transformer(
        FeatureHasher(8, input_type="string", dtype=np.float32), _words
    ),
    "dict_vectorizer": _dictionaries,
    "columns_then_logistic": lambda: _classifier(_columns(), WORDS[:3], _with_gaps, zipmap=True),
    "count_vectorizer": lambda: _transformer(CountVectorizer(), documents),
    "count_vectorizer_characters": lambda: _transformer(
        CountVectorizer(analyzer="char"), documents
    ),
    "tfidf_vectorizer": lambda: _transformer(TfidfVectorizer(), documents),
    "tfidf_ngrams": lambda: _transformer(
        TfidfVectorizer(ngram_range=(1, 3)), documents, tokenexp=r"\b\w\w+\b"
    ),
    "tfidf_separators": lambda: _transformer(
        TfidfVectorizer(), documents, separators=[" ", "[-,.!?']"]
    ),
    "tfidf_named_locale": lambda: _transformer(TfidfVectorizer(), documents, locale="en_US.UTF-8"),
    "tfidf_then_logistic": lambda: _classifier(
        make_pipeline(TfidfVectorizer(), _logistic()), WORDS[:2], documents, zipmap=True
    ),
    "counts_then_bayes": lambda: _classifier(
        make_pipeline(CountVectorizer(), MultinomialNB()), NUMBERS[:3], documents
    ),
}
NAMES = list(_BUILDERS)


@functools.cache
def exported(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _BUILDERS[name]()


def with_locale(model, locale):
    """A copy that names another locale, for a runtime that needs it to be installed."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    for node in copy.graph.node:
        if node.op_type == "StringNormalizer":
            kept = [attribute for attribute in node.attribute if attribute.name != "locale"]
            node.ClearField("attribute")
            node.attribute.extend([*kept, onnx.helper.make_attribute("locale", locale)])
    return copy
