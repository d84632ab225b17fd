"""Saves scikit-learn models for MLflow and for MLServer, with scikit-learn's own answers.

Usage: python save_for_servers.py FOLDER
"""

import json
import sys
from pathlib import Path

import joblib
import mlflow.sklearn
import numpy as np
import pandas as pd
from mlflow.models import infer_signature
from sklearn import datasets
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def main(folder: Path) -> None:
    """Saves one model of a matrix, with text labels, and one of a data frame."""
    wine = datasets.load_wine()
    data, targets = datasets.load_diabetes(return_X_y=True, scaled=False)
    frame = pd.DataFrame(
        {
            "sex": np.where(data[:, 1] == 1, "one", "two"),
            "age": data[:, 0].astype(np.int64),
            "body_mass_index": data[:, 2],
        }
    )
    encode = make_column_transformer((OneHotEncoder(), ["sex"]), remainder=StandardScaler())
    for name, first_step, rows, labels in [
        ("matrix", StandardScaler(), wine.data, wine.target_names[wine.target]),
        ("frame", encode, frame, (targets > targets.mean()).astype(int)),
    ]:
        model = make_pipeline(first_step, LogisticRegression()).fit(rows, labels)
        case = {
            "rows": json.loads(pd.DataFrame(rows).to_json(orient="values")),
            "values": model.predict(rows).tolist(),
            "probabilities": model.predict_proba(rows).tolist(),
        }
        (folder / f"{name}.json").write_text(json.dumps(case))

        method = "predict_proba" if name == "matrix" else "predict"
        mlflow.sklearn.save_model(
            model,
            folder / "mlflow" / name,
            serialization_format="cloudpickle",
            signature=infer_signature(rows, getattr(model, method)(rows)),
            pip_requirements=[],
            pyfunc_predict_fn=method,
        )

        repository = folder / "mlserver" / name
        repository.mkdir(parents=True)
        joblib.dump(model, repository / "model.joblib")
        settings = {
            "name": name,
            "implementation": "mlserver_sklearn.SKLearnModel",
            "parameters": {"uri": "./model.joblib", "version": "v3"},
        }
        (repository / "model-settings.json").write_text(json.dumps(settings))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
