"""The model file: versioned JSON with a checksum."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from talweg.files import replacing
from talweg.models.encoding import Encoding, Feature
from talweg.models.expression import CONSTANTS, parse, parse_formula
from talweg.models.losses import LOGARITHMIC, choose_loss
from talweg.models.model import Model
from talweg.models.predictors import ACTIVATIONS, Curve, Layers
from talweg.models.terms import Term, Variable, plain

FORMAT = "talweg model"
VERSION = 2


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
        "terms": [_term_entry(term) for term in model.terms],
        "missing": model.missing,
    }
    if isinstance(predictor := model.predictor, Curve):
        content |= {"formula": predictor.expression.text, "inputs": predictor.inputs}
        content["params"] = {
            name: np.asarray(value, float).tolist() for name, value in predictor.params.items()
        }
    else:
        layers = [{"weights": w.tolist(), "bias": b.tolist()} for w, b in predictor.layers]
        content |= {"activation": predictor.activation, "layers": layers}
    text = json.dumps(content | {"checksum": checksum(content)}, allow_nan=False)
    with replacing(path) as temporary:
        temporary.write_text(text + "\n", encoding="ascii")


def _term_entry(term: Term) -> dict[str, Any]:
    factors = [{"text": factor.text, "inputs": dict(factor.inputs)} for factor in term.factors]
    return {"factors": factors, "full": term.full}


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """There each feature was a term of its own, and nothing was imputed."""
    return content | {
        "features": [entry | {"fill": None} for entry in content["features"]],
        "terms": [_term_entry(plain(entry["name"])) for entry in content["features"]],
        "missing": [],
    }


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
            f"{path} has format version {version}, from a newer talweg; this one reads up to "
            f"version {VERSION}. Upgrade talweg."
        )
    try:
        _require(version in (1, VERSION), "its version is not valid")
        stated = content.pop("checksum")
        _require(stated == checksum(content), "its checksum does not match its content")
        return _model(_from_version_1(content) if version == 1 else content)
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
    name, kind, levels, fill = (entry[key] for key in ("name", "kind", "levels", "fill"))
    known = kind == "category" if levels else kind in ("number", "date", "time")
    _require(known and isinstance(name, str) and _list_of(levels, str), "a feature is not valid")
    if fill is not None and not levels:
        fill = float(_finite(fill))
    _require(fill is None or not levels or fill in levels, "a feature's fill is not valid")
    return Feature(name, kind, tuple(levels), fill)


def _term(entry: dict[str, Any], features: dict[str, Feature]) -> Term:
    factors = []
    for text, inputs in ((one["text"], one["inputs"]) for one in entry["factors"]):
        factor = Variable(text, tuple(inputs.items()), parse(text) if inputs else None)
        _require(all(name in features for name in factor.columns), "a term is not valid")
        if factor.expression:
            named = set(factor.expression.names) <= {*inputs, *CONSTANTS}
            numeric = not any(features[name].levels for name in factor.columns)
            _require(named and numeric and text not in features, "a term is not valid")
        factors.append(factor)
    _require(bool(factors), "a term is not valid")
    return Term(tuple(factors), bool(entry["full"]))


def _model(content: dict[str, Any]) -> Model:
    classes, features = content["classes"], [_feature(entry) for entry in content["features"]]
    _require(
        _list_of(classes, str | int | float) and len(classes) != 1, "its classes are not valid"
    )
    _require(0 < len(features) == len({one.name for one in features}), "its features are not valid")
    loss = choose_loss(content["loss"], len(classes)).name
    by_name = {feature.name: feature for feature in features}
    terms = [_term(entry, by_name) for entry in content["terms"]]
    width = sum(Encoding(features, terms, "formula" in content).widths)
    _require(width > 0, "its terms are not valid")
    _require(_list_of(content["missing"], str), "its missing cells are not valid")
    predictor: Curve | Layers
    if "formula" in content:
        expression, inputs = parse_formula(content["formula"])[1], content["inputs"]
        params = {name: _finite(value) for name, value in content["params"].items()}
        fits = _list_of(inputs, str) and len(inputs) == width and not classes
        free = set(expression.names) - set(params)
        named = free - set(CONSTANTS) <= set(inputs) <= free
        _require(fits and named, "its formula does not fit its features")
        levels = {name: len(one.levels) for name, one in zip(inputs, features, strict=True)}
        sizes = {parameter: (levels[column],) for parameter, column in expression.indexed}
        sized = all(params[name].shape == sizes.get(name, ()) for name in (*params, *sizes))
        _require(sized, "its parameters do not fit its categories")
        predictor = Curve(expression, inputs, params, loss in LOGARITHMIC)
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
    return Model(
        str(content["target"]), loss, classes, features, predictor, terms, tuple(content["missing"])
    )
