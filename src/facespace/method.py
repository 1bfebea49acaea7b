"""A method is a frozen description of the chain; the presets are rows of such descriptions."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from facespace.errors import LimitError, RequestError, suggest
from facespace.limits import MAX_METHOD_BYTES

Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(gt=0, lt=1)]
Metric = Literal["euclidean", "angle", "l1", "plda"]


def _key(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


class Method(BaseModel):
    """Align, normalise light, extract features, project, compare, decide: one key a choice."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str = "custom"
    # The keys that the user set. Sizes among them are refused, not shrunk, if the data fall short.
    fixed: tuple[str, ...] = ()

    width: int = _key(64, "width of the aligned face, 16 to 512 pixels", ge=16, le=512)
    height: int = _key(96, "height of the aligned face, 16 to 512 pixels", ge=16, le=512)
    eye_gap: Share = _key(0.5, "distance between the eyes, as a share of the width")
    eye_height: Share = _key(0.35, "row of the eyes, as a share of the height")

    light: Literal["none", "equalize", "log", "high-pass", "tan-triggs"] = _key(
        "equalize", "light normalisation: none, equalize, log, high-pass or tan-triggs"
    )
    features: Literal["pixels", "gabor", "codes"] = _key("pixels", "pixels, gabor or codes")
    filters: Literal["ica", "pca"] = _key("ica", "how the codes' filters are learned: ica or pca")
    banks: int = _key(2, "the codes' filter banks: 1 (fine) or 2 (fine and coarse)", ge=1, le=2)
    sharpness: float = _key(3.0, "how hard the codes' bits are, 0.5 to 1000", ge=0.5, le=1000)
    unit_norm: bool = _key(True, "scale each feature vector to length 1: true or false")
    copies: int = _key(0, "jittered training copies of each image, 0 to 64", ge=0, le=64)
    jitter: float = _key(0.05, "how far copies stray, 0 to 0.3 eye distances", ge=0, le=0.3)
    mirror: bool = _key(False, "mirror some copies, and fold the codes: true or false")

    pca: Count | Literal["auto"] = _key(40, "principal axes kept (m, P): a count, or auto")
    whiten: bool = _key(False, "give each axis unit variance: true or false")
    ica: Literal["none", "fastica", "comon", "infomax"] = _key(
        "none", "ICA solver: none, fastica, comon or infomax"
    )
    architecture: int = _key(2, "1 unmixes the basis images, 2 the coefficients", ge=1, le=2)
    scale: Literal["unit", "comon"] = _key(
        "unit", "scale of the ICA components: unit, or comon for Comon's normalisation"
    )
    rank: Literal["variance", "separability"] = _key(
        "variance", "order of the components: variance or separability"
    )
    discriminant: Literal["none", "fld", "efm-2", "prm-1", "prm-2", "wccn"] = _key(
        "none", "use of the within-class scatter: none, fld, efm-2, prm-1, prm-2 or wccn"
    )
    shrink: float = _key(0.5, "wccn adds this share of the mean within-class variance", gt=0)
    keep: Count | Share | Literal["all"] = _key(
        "all", "components kept (Q): a count, a share below 1, or all"
    )

    metric: Metric = _key("euclidean", "comparison: euclidean, angle, l1 or plda")
    match: Literal["nearest", "mean"] = _key(
        "nearest", "compare with a person's nearest image, or their mean"
    )
    cohort: Literal["none", "t-norm", "s-norm", "rival"] = _key(
        "none", "score normalisation against training faces: none, t-norm, s-norm or rival"
    )
    threshold: Literal["global", "client"] = _key(
        "global", "in evaluations, one global threshold or one for each client"
    )
    seed: int = _key(0, "seed of every random choice, 0 or more", ge=0)

    def with_settings(self, settings: Mapping[str, Any]) -> "Method":
        """This method with keys set by the user. Values may be text, as on the command line."""
        changes = {canonical_key(key): value for key, value in settings.items()}
        fixed = tuple(sorted({*self.fixed, *changes}))
        try:
            # As text, so that true is no count, and NumPy's numbers are numbers.
            texts = {key: str(value).lower() for key, value in changes.items()}
            return Method.model_validate(dict(self) | texts | {"fixed": fixed})
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            raise RequestError(f"{key} cannot be {changes[key]!r} ({KEYS[key]}).") from None

    def variant(self, **changes: Any) -> "Method":
        """This method with other defaults, which may still shrink to fit the data."""
        return self.model_copy(update=changes)

    def settings(self) -> dict[str, Any]:
        """Every key and its value."""
        return {key: getattr(self, key) for key in KEYS}


KEYS = {key: field.description for key, field in Method.model_fields.items() if field.description}

_LIU: dict[str, Any] = {"ica": "comon", "scale": "comon"}
_ROWS: dict[str, tuple[str, dict[str, Any]]] = {
    "ica-codes": (
        "ICA-learned local filters, block histograms, within-class whitening",
        {
            "features": "codes",
            "width": 96,
            "height": 112,
            "eye_gap": 0.45,
            "eye_height": 0.44,
            "light": "high-pass",
            "copies": 32,
            "mirror": True,
            "pca": 1020,
            "shrink": 3.0,
            "discriminant": "wccn",
            "metric": "angle",
            "cohort": "rival",
        },
    ),
    "eigenfaces": ("PCA of the pixels", {"pca": 100}),
    "whitened-pca": ("PCA with unit variances: the control for ICA", {"whiten": True}),
    "fisherfaces": ("PCA, then Fisher's discriminant", {"pca": 200, "discriminant": "fld"}),
    "prm-1": ("Bayes rule on within-class variances", {"discriminant": "prm-1", "match": "mean"}),
    "prm-2": ("Bayes rule on within-class eigenvalues", {"discriminant": "prm-2", "match": "mean"}),
    "efm-1": ("Fisher's discriminant in a small subspace", {"discriminant": "fld"}),
    "efm-2": (
        "Fisher's discriminant without the small within-class eigenvalues",
        {"pca": 200, "discriminant": "efm-2"},
    ),
    "liu-ica": ("Liu and Wechsler: Comon's ICA and normalisation", _LIU),
    "liu-ica-bayes": ("liu-ica, then PRM-1", _LIU | {"discriminant": "prm-1", "match": "mean"}),
    "liu-ica-fld": ("liu-ica, then Fisher's discriminant", _LIU | {"discriminant": "fld"}),
    "havran-ica": (
        "Havran and others: FastICA, the most separable components, angle",
        {"pca": 81, "ica": "fastica", "rank": "separability", "keep": 0.88, "metric": "angle"},
    ),
    "bartlett-1": (
        "Infomax, independent basis images",
        {"pca": 100, "ica": "infomax", "architecture": 1, "metric": "angle"},
    ),
    "bartlett-2": (
        "Infomax, independent coefficients",
        {"pca": 100, "ica": "infomax", "metric": "angle"},
    ),
    "gabor-ica": (
        "Independent Gabor features",
        {"features": "gabor", "pca": 200, "ica": "fastica", "metric": "angle"},
    ),
}

DEFAULT_METHOD = "ica-codes"
PRESETS = {name: Method(name=name, **row) for name, (_, row) in _ROWS.items()}
SUMMARIES = {name: summary for name, (summary, _) in _ROWS.items()}

MethodSource = str | os.PathLike[str] | Method


def canonical_key(key: str) -> str:
    """The key as `Method` spells it."""
    spelled = key.strip().lower().replace("-", "_")
    if spelled not in KEYS:
        raise RequestError(f"There is no key {key!r}. {suggest(spelled, KEYS)}")
    return spelled


def load_method(source: MethodSource, settings: Mapping[str, Any] | None = None) -> Method:
    """A preset by name, a TOML file or a `Method`, with the user's `settings` applied."""
    if isinstance(source, Method):
        method = source
    elif source not in PRESETS and (Path(source).suffix or Path(source).is_file()):
        method = _read_method(Path(source))
    else:
        method = _preset(os.fspath(source))
    return method.with_settings(settings) if settings else method


def _preset(name: str) -> Method:
    if name.lower() not in PRESETS:
        raise RequestError(f"There is no method {name!r}. {suggest(name, PRESETS)}")
    return PRESETS[name.lower()]


def _read_method(path: Path) -> Method:
    try:
        if path.stat().st_size > MAX_METHOD_BYTES:
            raise LimitError(f"{path}: a method file may have at most {MAX_METHOD_BYTES:,} bytes.")
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        table = {key.lower(): value for key, value in table.items()}
        if not table:
            raise RequestError(
                "sets no key. `facespace methods liu-ica` prints a file to start from."
            )
        name = str(table.pop("name", path.stem))
        base = _preset(str(table.pop("base"))) if "base" in table else Method()
        return base.variant(name=name).with_settings(table)
    except OSError as error:
        raise RequestError(f"{path}: cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError:
        raise RequestError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise RequestError(
            f'{path}: is not valid TOML: {error}. Lines read like pca = 60 or metric = "angle".'
        ) from None
    except RequestError as error:
        raise RequestError(f"{path}: {error}") from None
