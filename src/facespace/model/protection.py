"""Which model of strangers suits a method. They come with facespace, fitted by a script."""

from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy

from facespace.assets import SFACE
from facespace.decision.strangers import Ramp, Strangers
from facespace.method import Method

STRANGERS_FILE = Path(__file__).with_name("strangers.safetensors")

# These are for templates without conditions. Any two of their photos may share an unknown camera,
# so there is always a margin, and it grows if both photos are poor.
_NETWORK_MARGIN = Ramp(start=-0.5, slope=0.2, most=0.4)
_CODES_MARGIN = Ramp(start=-1, slope=0.3, most=0.7)
_OTHER_MARGIN = Ramp(start=-1, slope=0.36, most=0.7)


def has_crowds(method: Method) -> bool:
    """Whether a method's scores are SFace's own cosines, alone or fused, as the crowds' are."""
    is_sface = method.uses_network and method.network == SFACE.sha256
    network_input = method.network_mean, method.network_scale, method.network_order
    as_published = network_input == (0, 1, "rgb")
    is_whole = not method.uses_pca and "keep" not in method.fixed
    is_cosine = method.metric == "angle" and method.cohort in ("none", "rival")
    return is_sface and as_published and is_whole and is_cosine and method.match == "nearest"


def compares_conditions(method: Method) -> bool:
    """Whether a new model stores each photo's conditions. Their margins were fitted to cosines."""
    return method.metric == "angle" and (method.uses_network or _is_robust_codes(method))


def for_training(method: Method, ready: Strangers) -> Strangers:
    """The protection of a new model, given the `ready` model's."""
    if not compares_conditions(method):
        return Strangers(_margin_for(method))
    if has_crowds(method) and method.network_crop == "standard":
        return ready
    codes = _shipped("codes.")
    is_on_their_scale = not method.uses_network and method.cohort in ("none", "rival")
    return codes if is_on_their_scale else Strangers(codes.ramp)


def for_stored(method: Method) -> Strangers:
    """The protection that a model of format 1 or 2 borrows, since it has none of its own."""
    return _shipped("stored.") if has_crowds(method) else Strangers(_margin_for(method))


def _margin_for(method: Method) -> Ramp:
    if method.uses_network:
        return _NETWORK_MARGIN
    return _CODES_MARGIN if _is_robust_codes(method) else _OTHER_MARGIN


def _is_robust_codes(method: Method) -> bool:
    return method.features == "codes" and method.robust


@cache
def _shipped(prefix: str) -> Strangers:
    arrays = safetensors.numpy.load_file(STRANGERS_FILE)
    names = [name for name in arrays if name.startswith(prefix)]
    own = {name.removeprefix(prefix): arrays[name].astype(np.float32) for name in names}
    return Strangers.from_arrays(own)
