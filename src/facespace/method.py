"""A method is a frozen description of the chain; the presets are rows of such descriptions."""

import os
import tomllib
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from facespace.errors import LimitError, RequestError, suggest
from facespace.limits import MAX_METHOD_BYTES

Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(gt=0, lt=1)]
Metric = Literal["euclidean", "angle", "l1", "plda"]


# The stages of the chain, in the order in which they run. Each key belongs to one of them.
Stage = Literal["crop", "features", "projection", "comparison"]


def _key(stage: Stage, default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, json_schema_extra={"stage": stage}, **bounds)


class Method(BaseModel):
    """A frozen description of the chain: cut the face out, describe it, project, compare.

    Each choice is one key, and each key is an attribute. `facespace.load_method` makes a method
    from a preset or a file, and `facespace methods` explains every key.

    Examples
    --------
    >>> method = facespace.load_method("havran-ica").with_settings({"pca": 60})
    >>> method.pca, method.metric
    (60, 'angle')
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str = "custom"
    # The keys that the user set. Sizes among them are refused, not shrunk, if the data fall short.
    fixed: tuple[str, ...] = ()
    # With features = "given", the name under which the user handed the embeddings over.
    given: str = Field(default="", exclude=True)

    # A user's function or transformer, which then describes the pixels. It is never saved.
    extractor: Any = Field(default=None, exclude=True)

    features: Literal["pixels", "gabor", "codes", "network", "fused", "given"] = _key(
        "crop", "pixels", "the embedder: pixels, gabor, codes, network, or fused for the last two"
    )
    width: int = _key("crop", 64, "width of the aligned face, 16 to 512 pixels", ge=16, le=512)
    height: int = _key("crop", 96, "height of the aligned face, 16 to 512 pixels", ge=16, le=512)
    eye_gap: Share = _key("crop", 0.5, "distance between the eyes, as a share of the width")
    eye_height: Share = _key("crop", 0.35, "row of the eyes, as a share of the height")
    network: str = _key("crop", "sface", "the face network: sface, or a 112x112 ONNX file's path")
    network_mean: float = _key("crop", 0.0, "taken off the network's input, which is 0 to 255")
    network_scale: float = _key("crop", 1.0, "what that input is then divided by", gt=0)
    network_order: Literal["rgb", "bgr"] = _key("crop", "rgb", "its channels' order: rgb or bgr")
    # Templates depend on the crop, so models of formats 1 and 2 keep the smeared one. It continues
    # the photo's border outwards, and enlarges a turned head.
    network_crop: Literal["standard", "smeared"] = _key(
        "crop", "standard", "its crop: standard, or smeared as in models of formats 1 and 2"
    )

    light: Literal["none", "equalize", "log", "high-pass", "tan-triggs"] = _key(
        "features", "equalize", "light normalisation: none, equalize, log, high-pass or tan-triggs"
    )
    filters: Literal["ica", "pca"] = _key(
        "features", "ica", "how the codes' filters are learned: ica or pca"
    )
    banks: int = _key(
        "features", 2, "the codes' filter banks: 1 (fine) or 2 (fine and coarse)", ge=1, le=2
    )
    sharpness: float = _key(
        "features", 3.0, "how hard the codes' bits are, 0.5 to 1000", ge=0.5, le=1000
    )
    robust: bool = _key(
        "features", False, "take the camera and covered parts out of the codes: true or false"
    )
    odd_blocks: Literal["kept", "damped"] = _key(
        "features", "kept", "in robust codes, the blocks far from any face's: kept or damped"
    )
    code_share: Share = _key("features", 0.5, "the codes' share of a fused score, between 0 and 1")
    code_weight: Literal["adaptive", "fixed"] = _key(
        "features", "adaptive", "adaptive lowers that share for a turned or covered face; or fixed"
    )
    unit_norm: bool = _key("features", True, "scale each feature vector to length 1: true or false")
    copies: int = _key(
        "features", 0, "jittered training copies of each image, 0 to 64", ge=0, le=64
    )
    jitter: float = _key(
        "features", 0.05, "how far copies stray, 0 to 0.3 eye distances", ge=0, le=0.3
    )
    mirror: bool = _key("features", False, "mirror some copies, and fold the codes: true or false")

    pca: Count | Literal["auto", "none"] = _key(
        "projection", 40, "principal axes kept (m, P): a count, or auto; none skips PCA"
    )
    whiten: bool = _key("projection", False, "give each axis unit variance: true or false")
    ica: Literal["none", "fastica", "comon", "infomax"] = _key(
        "projection", "none", "ICA solver: none, fastica, comon or infomax"
    )
    architecture: int = _key(
        "projection", 2, "1 unmixes the basis images, 2 the coefficients", ge=1, le=2
    )
    scale: Literal["unit", "comon"] = _key(
        "projection",
        "unit",
        "scale of the ICA components: unit, or comon for Comon's normalisation",
    )
    rank: Literal["variance", "separability"] = _key(
        "projection", "variance", "order of the components: variance or separability"
    )
    discriminant: Literal["none", "fld", "efm-2", "prm-1", "prm-2", "wccn"] = _key(
        "projection",
        "none",
        "use of the within-class scatter: none, fld, efm-2, prm-1, prm-2 or wccn",
    )
    shrink: float = _key(
        "projection", 0.5, "wccn adds this share of the mean within-class variance", gt=0
    )

    keep: Count | Share | Literal["all"] = _key(
        "comparison", "all", "components kept (Q): a count, a share below 1, or all"
    )
    metric: Metric = _key("comparison", "euclidean", "comparison: euclidean, angle, l1 or plda")
    match: Literal["nearest", "mean"] = _key(
        "comparison", "nearest", "compare with a person's nearest image, or their mean"
    )
    cohort: Literal["none", "t-norm", "s-norm", "rival"] = _key(
        "comparison",
        "none",
        "score normalisation against training faces: none, t-norm, s-norm or rival",
    )
    threshold: Literal["global", "client"] = _key(
        "comparison", "global", "in evaluations, one global threshold or one for each client"
    )
    seed: int = _key("projection", 0, "seed of every random choice, 0 or more", ge=0)

    def with_settings(self, settings: Mapping[str, Any]) -> Method:
        """This method with some keys changed.

        Parameters
        ----------
        settings
            Keys and their new values. A value may be text, as on the command line. A size that
            is set here is refused, and never shrunk, if the training set is too small for it.
        """
        changes = {canonical_key(key): value for key, value in settings.items()}
        fixed = tuple(sorted({*self.fixed, *changes}))
        # Values are validated as text, so that True is no count, and NumPy's numbers are numbers.
        texts = {key: str(value).lower() for key, value in changes.items()}
        if texts.get("metric") == "cosine":
            texts["metric"] = "angle"  # whose score is the cosine
        if "network" in changes:
            texts["network"] = str(changes["network"])  # a path keeps its letter case
        try:
            return Method.model_validate(dict(self) | texts | {"fixed": fixed})
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            raise RequestError(f"{key} cannot be {changes[key]!r} ({KEYS[key]}).") from None

    def variant(self, **changes: Any) -> Method:
        """This method with other defaults, which may still shrink to fit the data."""
        return self.model_copy(update=changes)

    def settings(self) -> dict[str, Any]:
        """Every key and its value."""
        return {key: getattr(self, key) for key in KEYS}

    @property
    def is_supervised(self) -> bool:
        """Whether the projection learns from who is who in the training set."""
        return self.discriminant != "none" or self.rank == "separability" or self.metric == "plda"

    @property
    def uses_pca(self) -> bool:
        """Whether PCA runs. Whitening, ICA and the discriminants need it, whatever `pca` says."""
        return self.pca != "none" or self.whiten or self.ica != "none" or self.is_supervised

    @property
    def uses_network(self) -> bool:
        """Whether the embedder needs a pretrained network."""
        return self.features in ("network", "fused")

    def up_to(self, stage: Stage) -> Hashable:
        """A value that is equal for methods that can share all their work up to `stage`."""
        stages = get_args(Stage)
        done = stages[: stages.index(stage) + 1]
        values = [getattr(self, key) for key in KEYS if STAGE_OF[key] in done]
        if stage == "crop" and self.features == "fused":
            # A fusion cuts just what its network does, so the two need not run that twice.
            values[0] = "network"
        values.append(self.given)
        if "features" in done:
            values.append(self.extractor)
        if "features" in done and (self.features in ("codes", "fused") or self.copies > 0):
            values.append(self.seed)
        if "projection" in done:
            # The projection also prepares what PLDA and a cohort will need.
            values += ["pca" in self.fixed, self.metric == "plda", self.cohort == "none"]
        return tuple(values)


_SCHEMAS: dict[str, Any] = {key: f.json_schema_extra for key, f in Method.model_fields.items()}
STAGE_OF: dict[str, Stage] = {key: schema["stage"] for key, schema in _SCHEMAS.items() if schema}
KEYS = {key: Method.model_fields[key].description or "" for key in STAGE_OF}

_LIU: dict[str, Any] = {"ica": "comon", "scale": "comon"}
_BAYES: dict[str, Any] = {"discriminant": "prm-1", "match": "mean"}
_FRAME: dict[str, Any] = {"width": 96, "height": 112, "eye_gap": 0.45, "eye_height": 0.44}
_CODES = _FRAME | {"light": "high-pass", "robust": True, "copies": 32, "mirror": True}
_BY_ANGLE: dict[str, Any] = {"metric": "angle", "cohort": "rival"}
_ROWS: dict[str, tuple[str, dict[str, Any]]] = {
    "ica-codes": (
        "ICA-learned local filters, block histograms, within-class whitening",
        _CODES
        | _BY_ANGLE
        | {"features": "codes", "odd_blocks": "damped"}
        | {"pca": 1020, "shrink": 3.0, "discriminant": "wccn"},
    ),
    "ica-fused": (
        "ICA codes and the pretrained SFace network in one template",
        _CODES | _BY_ANGLE | {"features": "fused", "pca": "none"},
    ),
    "sface": (
        "The pretrained SFace network alone",
        _FRAME | {"features": "network", "pca": "none", "metric": "angle"},
    ),
    "eigenfaces": ("PCA of the pixels", {"pca": 100}),
    "whitened-pca": ("PCA with unit variances: the control for ICA", {"whiten": True}),
    "fisherfaces": ("PCA, then Fisher's discriminant", {"pca": 200, "discriminant": "fld"}),
    "prm-1": ("Bayes rule on within-class variances", _BAYES),
    "prm-2": ("Bayes rule on within-class eigenvalues", {"discriminant": "prm-2", "match": "mean"}),
    "efm-1": ("Fisher's discriminant in a small subspace", {"discriminant": "fld"}),
    "efm-2": (
        "Fisher's discriminant without the small within-class eigenvalues",
        {"pca": 200, "discriminant": "efm-2"},
    ),
    "liu-ica": ("Liu and Wechsler: Comon's ICA and normalisation", _LIU),
    "liu-ica-bayes": ("liu-ica, then PRM-1", _LIU | _BAYES),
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
        "Independent Gabor features, then PRM-1",
        {"features": "gabor", "pca": 200, "ica": "fastica"} | _BAYES,
    ),
    "gabor-angle": (
        "Whitened Gabor features by angle, which ICA's rotation would not change",
        {"features": "gabor", "pca": 200, "whiten": True, "metric": "angle"},
    ),
}

DEFAULT_METHOD = "ica-codes"
PRESETS = {name: Method(name=name, **row) for name, (_, row) in _ROWS.items()}
SUMMARIES = {name: summary for name, (summary, _) in _ROWS.items()}

# A transformer has no type that could be named without scikit-learn.
MethodSource = str | os.PathLike[str] | Method | Callable[..., Any]


def canonical_key(key: str) -> str:
    """The key as `Method` spells it."""
    spelled = key.strip().lower().replace("-", "_")
    if spelled not in KEYS:
        raise RequestError(f"There is no key {key!r}. {suggest(spelled, KEYS)}")
    return spelled


def load_method(source: MethodSource, settings: Mapping[str, Any] | None = None) -> Method:
    """Read a method.

    Parameters
    ----------
    source
        A preset's name, the path of a TOML file, a `Method`, or your own extractor. That is a
        function from one aligned grey face to a vector, or a scikit-learn transformer of flattened
        faces. Its vectors are compared by angle, unless `settings` say otherwise.
    settings
        Keys to change, and their values. `facespace methods` lists the keys.

    Examples
    --------
    >>> facespace.load_method("liu-ica", {"pca": 60}).pca
    60
    """
    if isinstance(source, Method):
        method = source
    elif not isinstance(source, str | os.PathLike):
        method = _with_extractor(source)
    elif source not in PRESETS and (Path(source).suffix or Path(source).is_file()):
        method = _read_method(Path(source))
    else:
        method = _preset(os.fspath(source))
    return method.with_settings(settings) if settings else method


def _with_extractor(extractor: Any) -> Method:
    if not (callable(extractor) or hasattr(extractor, "transform")):
        raise RequestError(
            f"A method cannot be made of an object of type {type(extractor).__name__}."
        )
    name = getattr(extractor, "__name__", type(extractor).__name__)
    plain = {"light": "none", "unit_norm": False, "pca": "none", "metric": "angle"}
    return Method(name=name, extractor=extractor).variant(**plain)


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
