"""Writes the test models as their exporters do by default, each with the training library's own answers.

Usage: python generate.py FOLDER. The data sets are those that scikit-learn ships; its pages credit their authors.
"""

import json
import sys
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnxmltools
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.typing import NDArray
from onnx import ModelProto
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import datasets
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor, IsolationForest, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from xgboost import XGBClassifier, XGBRegressor

Table: TypeAlias = NDArray[Any] | pd.DataFrame

ROWS = 40  # of each data set, spread evenly, so that the files stay small


class Writer:
    """Saves NAME.onnx and NAME.json in one folder."""

    def __init__(self, folder: Path) -> None:
        """Remembers the folder."""
        self.folder = folder

    def save(self, name: str, model: BaseEstimator, exported: ModelProto, data: Table, method: str = "predict") -> None:
        """Saves an exported model, some rows of the data and what the library answers for them."""
        chosen = np.linspace(0, len(data) - 1, ROWS).astype(int)
        sample = data.iloc[chosen] if isinstance(data, pd.DataFrame) else data[chosen]
        case = {
            "rows": json.loads(pd.DataFrame(sample).to_json(orient="values")),
            "values": getattr(model, method)(sample).tolist(),
        }
        if hasattr(model, "predict_proba"):
            case["classes"] = [str(label if isinstance(label, str) else int(label)) for label in model.classes_]
            case["probabilities"] = model.predict_proba(sample).astype(float).round(7).tolist()
        (self.folder / f"{name}.onnx").write_bytes(exported.SerializeToString())
        (self.folder / f"{name}.json").write_text(json.dumps(case, separators=(",", ":")) + "\n")

    def sklearn(
        self,
        name: str,
        model: BaseEstimator,
        data: Table,
        targets: Table | None,
        method: str = "predict",
        **export: object,
    ) -> None:
        """Fits a scikit-learn model and saves it."""
        model.fit(data, targets)
        example = data[:1] if isinstance(data, pd.DataFrame) or data.ndim == 1 else data[:1].astype(np.float32)
        self.save(name, model, to_onnx(model, export.pop("example", example), name=name, **export), data, method)


def scaled(model: BaseEstimator) -> BaseEstimator:
    """Puts a scaler before a model."""
    return make_pipeline(StandardScaler(), model)


def classifiers(out: Writer) -> None:
    """Classifiers of wine, with and without probabilities."""
    wine = datasets.load_wine()
    data, names = wine.data, wine.target_names[wine.target]
    forest = RandomForestClassifier(8, max_depth=3, random_state=0)
    out.sklearn("text_labels", scaled(LogisticRegression()), data, names)
    out.sklearn("doubles", scaled(LogisticRegression()), data, wine.target + 1, example=data[:1])
    out.sklearn("forest", forest, data, wine.target * 10)
    out.sklearn("forest_no_zipmap", forest, data, names, options={"zipmap": False})
    out.sklearn("forest_booleans", forest, data, wine.target == 1)
    out.sklearn("forest_two_names", forest, data, np.where(wine.target == 1, "yes", "no"))
    out.sklearn("forest_two_numbers", forest, data, np.where(wine.target == 1, 2, 1))
    out.sklearn("perceptron", scaled(MLPClassifier((8,), max_iter=2000, random_state=0)), data, names)
    out.sklearn("neighbours", scaled(KNeighborsClassifier(3)), data[::4], wine.target[::4])  # a loop in its graph
    out.sklearn("svc_calibrated", scaled(CalibratedClassifierCV(SVC(), ensemble=False)), data, wine.target)
    out.sklearn("svc_binary", scaled(SVC()), data, wine.target % 2)
    out.sklearn("linear_svc", LinearSVC(), StandardScaler().fit_transform(data), wine.target)
    out.sklearn("ridge", scaled(RidgeClassifier()), data, wine.target)
    out.sklearn("ridge_binary", scaled(RidgeClassifier()), data, wine.target % 2)
    out.sklearn("hinge", scaled(SGDClassifier(random_state=0)), data, wine.target % 2)
    out.sklearn("clusters", scaled(KMeans(3, random_state=0)), data, None)
    out.sklearn(
        "outliers",
        IsolationForest(n_estimators=3, max_samples=16, random_state=0),
        data,
        None,
        target_opset={"": 18, "ai.onnx.ml": 3},
    )
    out.sklearn("components", scaled(PCA(3)), data, None, "transform")


def regressors(out: Writer) -> None:
    """One target, several targets, and inputs with gaps."""
    data, targets = datasets.load_diabetes(return_X_y=True, scaled=False)
    out.sklearn("boosted", GradientBoostingRegressor(n_estimators=8, random_state=0), data, targets)
    out.sklearn("imputed", make_pipeline(SimpleImputer(), LinearRegression()), with_gaps(data), targets)
    out.sklearn("three_targets", LinearRegression(), *datasets.load_linnerud(return_X_y=True))


def columns(out: Writer) -> None:
    """A data frame with text, whole numbers and names that ONNX has to change."""
    data, targets = datasets.load_diabetes(return_X_y=True, scaled=False)
    frame = pd.DataFrame(
        {
            "Age": data[:, 0].astype(np.int64),
            "sex": pd.Series(np.where(data[:, 1] == 1, "one", "two"), dtype=object),
            "body mass (index)": data[:, 2].astype(np.float32),
        }
    )
    encode = make_column_transformer((OneHotEncoder(), ["sex"]), (StandardScaler(), ["Age"]), remainder="passthrough")
    out.sklearn("columns", make_pipeline(encode, LogisticRegression()), frame, (targets > targets.mean()).astype(int))


def text(out: Writer) -> None:
    """Tells which data set's description a line comes from."""
    described = {"iris": datasets.load_iris(), "wine": datasets.load_wine(), "digits": datasets.load_digits()}
    lines = [(line.strip(), name) for name, bunch in described.items() for line in bunch.DESCR.splitlines()]
    texts, names = zip(*[(line, name) for line, name in lines if line[:1].isalpha() and line.isascii()], strict=True)
    model = make_pipeline(TfidfVectorizer(max_features=60), LogisticRegression())
    out.sklearn("text", model, np.array(texts), np.array(names))


def boosters(out: Writer) -> None:
    """XGBoost and LightGBM, trained on data with gaps."""
    wine, kinds = datasets.load_wine(return_X_y=True)
    diabetes, progress = datasets.load_diabetes(return_X_y=True, scaled=False)
    xgboost, lightgbm = onnxmltools.convert_xgboost, onnxmltools.convert_lightgbm
    for name, model, convert, whole, targets in [
        ("xgboost_classifier", XGBClassifier(n_estimators=4, max_depth=3), xgboost, wine, kinds),
        ("xgboost_binary", XGBClassifier(n_estimators=4, max_depth=3), xgboost, wine, kinds % 2),
        ("xgboost_regressor", XGBRegressor(n_estimators=4, max_depth=3), xgboost, diabetes, progress),
        ("lightgbm_classifier", LGBMClassifier(n_estimators=4, verbose=-1), lightgbm, wine, kinds),
        ("lightgbm_regressor", LGBMRegressor(n_estimators=4, verbose=-1), lightgbm, diabetes, progress),
    ]:
        data = with_gaps(whole).astype(np.float32)
        model.fit(data, targets)
        out.save(name, model, convert(model, initial_types=[("input", FloatTensorType([None, data.shape[1]]))]), data)


def with_gaps(data: NDArray[np.float64]) -> NDArray[np.float64]:
    """Blanks a tenth of the values."""
    return np.where(np.random.default_rng(0).random(data.shape) < 1 / 10, np.nan, data)


if __name__ == "__main__":
    for write in (classifiers, regressors, columns, text, boosters):
        write(Writer(Path(sys.argv[1])))
