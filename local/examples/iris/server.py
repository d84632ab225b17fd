"""Serves the iris model as the tutorial does: POST /predict, one record a request.

Usage: python server.py [--host HOST] [--port PORT]
"""

import argparse

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from train import train


class Flower(BaseModel):
    """A request."""

    sepal_length: float
    sepal_width: float
    petal_length: float
    petal_width: float


class Prediction(BaseModel):
    """A reply."""

    iris_class: int


def create_app() -> FastAPI:
    """Trains the model, which takes a moment, and serves it."""
    model = train()
    app = FastAPI()

    @app.post("/predict")
    def predict(flower: Flower) -> Prediction:
        features = [flower.sepal_length, flower.sepal_width, flower.petal_length, flower.petal_width]
        return Prediction(iris_class=model.predict([features]).item())

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    uvicorn.run(create_app(), host=arguments.host, port=arguments.port, access_log=False)
