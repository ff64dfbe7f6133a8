"""Classifiers over sparse features. Their parameters are plain arrays, so that saving them needs no pickle."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import log_expit
from sklearn.feature_selection import chi2
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_sample_weight

from lugha_core.errors import require_extra
from lugha_core.runs.output_directory import count_usable_cores
from lugha_core.runs.progress import progress_bar
from lugha_core.tasks.base import log_softmax

_MAX_EXACT_LABEL_COUNT, _MIN_NEGATIVE_COUNT, _MIN_SPARSE_WEIGHT = 50, 200, 0.01
_MAX_TREE_FEATURES = 5_000
_PREDICTION_BATCH_SIZE = 1_024


@dataclass(frozen=True)
class FeatureDataset:
    """Sparse features and boolean (example, label) targets."""

    features: Any
    targets: np.ndarray
    dev_features: Any
    dev_targets: np.ndarray
    is_multilabel: bool
    is_tuned: bool
    """Balance the classes and select hyperparameters on dev; otherwise keep the libraries' defaults."""
    score_dev: Callable[[np.ndarray], float]

    def compute_dev_likelihood(self, log_probs: np.ndarray) -> float:
        negatives = np.log1p(-np.exp(log_probs).clip(max=1 - 1e-6)) if self.is_multilabel else 0
        return float(np.where(self.dev_targets, log_probs, negatives).sum())

    def compute_sample_weights(self) -> np.ndarray | None:
        is_balanced = self.is_tuned and not self.is_multilabel
        return compute_sample_weight("balanced", self.targets.argmax(1)) if is_balanced else None

    def select_features(self) -> np.ndarray:
        """The columns with the highest chi-squared statistic. Trees overfit 100,000 rare features."""
        if not self.is_tuned:
            return np.arange(self.features.shape[1])
        scores = np.nan_to_num(chi2(self.features > 0, self.targets[:, self.targets.any(0)])[0])
        return np.sort(np.argsort(-scores, kind="stable")[:_MAX_TREE_FEATURES])


class Classifier(ABC):
    def __init__(self, arrays: dict[str, Any], is_multilabel: bool) -> None:
        self.arrays, self._is_multilabel = arrays, is_multilabel

    @abstractmethod
    def count_parameters(self) -> int: ...

    @classmethod
    @abstractmethod
    def fit(cls, dataset: FeatureDataset, seed: int) -> Self: ...

    @abstractmethod
    def predict_log_probs(self, features: Any) -> np.ndarray: ...

    def _normalize_margins(self, margins: np.ndarray) -> np.ndarray:
        return log_expit(margins) if self._is_multilabel else log_softmax(margins)


class Svm(Classifier):
    """One-vs-rest. With many labels, negatives are subsampled and the weights are sparse."""

    def __init__(self, arrays: dict[str, Any], is_multilabel: bool) -> None:
        super().__init__(arrays, is_multilabel)
        self._weights = arrays["weights"]
        if "shape" in arrays:
            self._weights = sparse.csr_array((self._weights, arrays["columns"], arrays["offsets"]), arrays["shape"])

    def count_parameters(self) -> int:
        return self.arrays["weights"].size

    @classmethod
    def fit(cls, dataset: FeatureDataset, seed: int) -> Self:
        costs = (0.03, 0.1, 0.3, 1.0, 3.0) if dataset.is_tuned else (1.0,)
        label_count, models = dataset.targets.shape[1], []
        with progress_bar("Fitting SVMs") as report_progress:
            for index, targets in enumerate(dataset.targets.T):
                models.append(_fit_binary_svms(dataset, targets, costs))
                report_progress((index + 1) / label_count, f"{index + 1:,} of {label_count:,} labels")
        candidates = (cls._stack_models(row, dataset.is_multilabel) for row in zip(*models, strict=True))
        best = max(candidates, key=lambda svm: dataset.score_dev(svm.predict_log_probs(dataset.dev_features)))

        # Temperature scaling calibrates the margins and changes no prediction.
        margins = best._compute_margins(dataset.dev_features)
        scale = max(
            np.geomspace(1, 16, 13), key=lambda x: dataset.compute_dev_likelihood(best._normalize_margins(x * margins))
        )
        scaled = {name: (scale * best.arrays[name]).astype(np.float32) for name in ("weights", "biases")}
        return cls(best.arrays | scaled, dataset.is_multilabel)

    @classmethod
    def _stack_models(cls, models: Sequence[tuple[Any, float]], is_multilabel: bool) -> Self:
        weights, biases = sparse.vstack([row for row, _ in models], "csr"), np.array([bias for _, bias in models])
        if len(models) <= _MAX_EXACT_LABEL_COUNT:
            return cls({"weights": weights.toarray(), "biases": biases}, is_multilabel)
        arrays = {"weights": weights.data, "columns": weights.indices, "offsets": weights.indptr, "biases": biases}
        return cls(arrays | {"shape": np.array(weights.shape)}, is_multilabel)

    def predict_log_probs(self, features: Any) -> np.ndarray:
        return self._normalize_margins(self._compute_margins(features))

    def _compute_margins(self, features: Any) -> np.ndarray:
        products = features @ self._weights.T
        return (products.toarray() if sparse.issparse(products) else products) + self.arrays["biases"]


def _fit_binary_svms(dataset: FeatureDataset, targets: np.ndarray, costs: Sequence[float]) -> list[tuple[Any, float]]:
    """For each cost, one label's weights as a sparse row, and its bias."""
    features, options, min_weight = dataset.features, {}, 0.0
    if targets.all() or not targets.any():
        return [(sparse.csr_array((1, features.shape[1])), 5.0 if targets.all() else -5.0)] * len(costs)
    weights = compute_sample_weight("balanced" if dataset.is_tuned else None, targets)
    if dataset.targets.shape[1] > _MAX_EXACT_LABEL_COUNT:
        rows, multiplicities = _subsample_negatives(features, targets)
        features, targets, weights = features[rows], targets[rows], weights[rows] * multiplicities
        features, options, min_weight = features.astype(np.float64), {"tol": 0.1}, _MIN_SPARSE_WEIGHT
    models = []
    for cost in costs:
        svm = LinearSVC(C=cost, random_state=0, max_iter=5_000, **options).fit(features, targets, weights)
        columns = np.flatnonzero(abs(svm.coef_[0]) > min_weight)
        row = sparse.csr_array((svm.coef_[0, columns], columns, [0, len(columns)]), svm.coef_.shape)
        models.append((row, svm.intercept_[0]))
    return models


def _subsample_negatives(features: Any, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the positives, the most similar negatives and random others, and how many rows each represents."""
    similarities = features @ np.asarray(features[targets].sum(0)).ravel()
    ranked = np.argsort(-np.where(targets, np.inf, similarities), kind="stable")
    count = max(_MIN_NEGATIVE_COUNT, 3 * int(targets.sum()))
    kept, others = np.split(ranked, [targets.sum() + count])
    sample = np.random.default_rng(0).permutation(others)[:count]
    return np.r_[kept, sample], np.r_[np.ones(len(kept)), np.full(len(sample), len(others) / max(len(sample), 1))]


class Forest(Classifier):
    """The nodes of all trees are concatenated. A leaf is its own child."""

    def count_parameters(self) -> int:
        return len(self.arrays["thresholds"])

    @classmethod
    def fit(cls, dataset: FeatureDataset, seed: int) -> Self:
        from sklearn.ensemble import RandomForestRegressor

        # On indicator targets, squared error equals Gini impurity, and it also covers multi-label tasks.
        options = {"n_estimators": 300, "min_samples_leaf": 3} if dataset.is_tuned else {}
        forest = RandomForestRegressor(max_features="sqrt", random_state=seed, n_jobs=count_usable_cores(), **options)
        columns = dataset.select_features()
        forest.fit(dataset.features[:, columns], dataset.targets, sample_weight=dataset.compute_sample_weights())
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])

        def get_children(tree: Any, root: int) -> np.ndarray:
            children = np.stack([tree.children_left, tree.children_right], axis=1)
            return root + np.where(children < 0, np.arange(tree.node_count)[:, None], children)

        used, features = np.unique(np.concatenate([tree.feature.clip(min=0) for tree in trees]), return_inverse=True)
        arrays = {
            "roots": roots,
            "columns": columns[used],
            "features": features,
            "thresholds": np.concatenate([tree.threshold for tree in trees]),
            "children": np.concatenate(list(map(get_children, trees, roots))),
            "shares": np.concatenate([tree.value[:, :, 0] for tree in trees]).astype(np.float32),
        }
        return cls(arrays, dataset.is_multilabel)

    def predict_log_probs(self, features: Any) -> np.ndarray:
        arrays, probabilities = self.arrays, []
        for start in range(0, features.shape[0], _PREDICTION_BATCH_SIZE):
            values = features[start : start + _PREDICTION_BATCH_SIZE][:, arrays["columns"]].toarray()
            nodes = np.tile(arrays["roots"], (len(values), 1))
            for _ in range(self.count_parameters()):
                is_right = np.take_along_axis(values, arrays["features"][nodes], axis=1) > arrays["thresholds"][nodes]
                parents, nodes = nodes, arrays["children"][nodes, is_right.astype(int)]
                if (parents == nodes).all():
                    break
            probabilities.append(arrays["shares"][nodes].mean(axis=1))
        return np.log(np.concatenate(probabilities).clip(min=1e-6))


class BoostedTrees(Classifier):
    def __init__(self, arrays: dict[str, Any], is_multilabel: bool) -> None:
        super().__init__(arrays, is_multilabel)
        self._booster = _import_xgboost().Booster(model_file=bytearray(arrays["booster"]))

    def count_parameters(self) -> int:
        return sum(tree.count("\n") for tree in self._booster.get_dump())

    @classmethod
    def fit(cls, dataset: FeatureDataset, seed: int) -> Self:
        xgboost, columns, is_multilabel = _import_xgboost(), dataset.select_features(), dataset.is_multilabel
        targets = dataset.targets if is_multilabel else dataset.targets.argmax(1)
        options = {"objective": "multi:softprob", "num_class": dataset.targets.shape[1]}
        options = {"objective": "binary:logistic"} if is_multilabel else options
        options |= {"eta": 0.1, "max_bin": 16, "colsample_bynode": 0.1, "seed": seed} if dataset.is_tuned else {}
        round_counts = (50, 100, 200, 300) if dataset.is_tuned else (100,)
        matrix = xgboost.DMatrix(dataset.features[:, columns], targets, weight=dataset.compute_sample_weights())
        booster = xgboost.train(options, matrix, round_counts[-1])
        candidates = [
            cls({"booster": np.frombuffer(booster[:count].save_raw(), np.uint8), "columns": columns}, is_multilabel)
            for count in round_counts
        ]
        return max(candidates, key=lambda trees: dataset.score_dev(trees.predict_log_probs(dataset.dev_features)))

    def predict_log_probs(self, features: Any) -> np.ndarray:
        margins = self._booster.inplace_predict(features[:, self.arrays["columns"]], predict_type="margin")
        return self._normalize_margins(margins)


def _import_xgboost() -> Any:
    with require_extra("xgboost"):
        import xgboost
    return xgboost


CLASSIFIERS: dict[str, type[Classifier]] = {"tfidf-svm": Svm, "tfidf-forest": Forest, "tfidf-xgboost": BoostedTrees}
