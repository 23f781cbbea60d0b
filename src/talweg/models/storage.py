"""The model file: versioned JSON with a checksum."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from talweg.files import replacing
from talweg.models.encoding import Feature
from talweg.models.expression import CONSTANTS, parse_formula
from talweg.models.losses import choose_loss
from talweg.models.model import Model
from talweg.models.predictors import ACTIVATIONS, Curve, Layers

FORMAT = "talweg model"
VERSION = 1


def checksum(content: Any) -> str:
    """A digest of the values, whatever the order of keys, the spacing, and 1 or 1.0."""
    as_floats = json.loads(json.dumps(content), parse_int=float)
    return hashlib.sha256(json.dumps(as_floats, sort_keys=True).encode()).hexdigest()


def save(model: Model, path: Path) -> None:
    content: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "target": model.target,
        "loss": model.loss,
        "classes": model.classes,
        "features": [asdict(feature) for feature in model.features],
    }
    if isinstance(predictor := model.predictor, Curve):
        content |= {"formula": predictor.expression.text, "inputs": predictor.inputs}
        content["params"] = {name: float(value) for name, value in predictor.params.items()}
    else:
        layers = [{"weights": w.tolist(), "bias": b.tolist()} for w, b in predictor.layers]
        content |= {"activation": predictor.activation, "layers": layers}
    text = json.dumps(content | {"checksum": checksum(content)}, allow_nan=False)
    with replacing(path) as temporary:
        temporary.write_text(text + "\n", encoding="ascii")


def load(path: Path) -> Model:
    """Read a model file, or raise a ValueError that names it and says what is wrong."""
    with path.open("rb") as file:
        if b"{" not in file.read(64):  # Such as a large table, given in the model's place.
            raise ValueError(f"{path} is not a talweg model file, or it is damaged.")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: it is not valid JSON ({error}).") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError(f"{path} is not a talweg model file, or it is damaged.")
    version = content.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer talweg; this one reads version "
            f"{VERSION}. Upgrade talweg."
        )
    try:
        _require(version == VERSION, "its version is not valid")
        stated = content.pop("checksum")
        _require(stated == checksum(content), "its checksum does not match its content")
        return _model(content)
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}.") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {str(error).rstrip('.')}.") from None


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _list_of(values: Any, types: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, types) for value in values)


def _finite(values: Any) -> np.ndarray:
    array = np.array(values, float)
    _require(bool(np.isfinite(array).all()), "a parameter is not a finite number")
    return array


def _feature(entry: dict[str, Any]) -> Feature:
    name, kind, levels = entry["name"], entry["kind"], entry["levels"]
    known = kind == "category" if levels else kind in ("number", "date")
    _require(known and isinstance(name, str) and _list_of(levels, str), "a feature is not valid")
    return Feature(name, kind, tuple(levels))


def _model(content: dict[str, Any]) -> Model:
    classes, features = content["classes"], [_feature(entry) for entry in content["features"]]
    _require(
        _list_of(classes, str | int | float) and len(classes) != 1, "its classes are not valid"
    )
    _require(0 < len(features) == len({one.name for one in features}), "its features are not valid")
    loss = choose_loss(content["loss"], len(classes)).name
    width = sum(len(feature.terms) for feature in features)
    predictor: Curve | Layers
    if "formula" in content:
        expression, inputs = parse_formula(content["formula"])[1], content["inputs"]
        params = {name: float(_finite(value)) for name, value in content["params"].items()}
        fits = _list_of(inputs, str) and len(inputs) == width and not classes
        free = set(expression.names) - set(params)
        named = free - set(CONSTANTS) <= set(inputs) <= free
        _require(fits and named, "its formula does not fit its features")
        predictor = Curve(expression, inputs, params, loss == "poisson")
    else:
        layers = [
            (_finite(layer["weights"]), _finite(layer["bias"])) for layer in content["layers"]
        ]
        shape: tuple[int, ...] = (width,)
        for weights, bias in layers:
            _require(
                len(shape) == 1 and weights.shape == shape + bias.shape, "its layers do not fit"
            )
            shape = bias.shape
        outputs = (len(classes),) if len(classes) > 2 else ()
        _require(shape == outputs and bool(layers), "its layers do not fit its classes")
        _require(content["activation"] in ACTIVATIONS, "its activation is not known")
        predictor = Layers(layers, content["activation"])
    return Model(str(content["target"]), loss, classes, features, predictor)
