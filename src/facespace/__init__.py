"""Face recognition and authentication by Independent Component Analysis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from facespace.errors import FacespaceError
from facespace.version import __version__

# Each name is imported when it is first used, so that the command line starts quickly.
_HOMES = {
    "Faces": "datasets",
    "load_faces": "datasets",
    "load_sample": "datasets",
    "Challenge": "video.liveness",
    "Video": "video.video",
    "compare": "comparison",
    "evaluate": "evaluation.evaluate",
    "explore": "exploration",
    "sweep": "evaluation.sweep",
    "reproduce": "papers",
    "Gallery": "gallery.gallery",
    "Method": "method",
    "load_method": "method",
    "Model": "model.model",
    "load_model": "model.model",
    "cluster": "parallel",
    "recalibrate": "training",
    "train": "training",
}

__all__ = [
    "Challenge",
    "Faces",
    "FacespaceError",
    "Gallery",
    "Method",
    "Model",
    "Video",
    "__version__",
    "cluster",
    "compare",
    "evaluate",
    "explore",
    "load_faces",
    "load_method",
    "load_model",
    "load_sample",
    "recalibrate",
    "reproduce",
    "sweep",
    "train",
]

if TYPE_CHECKING:
    from facespace.comparison import compare
    from facespace.datasets import Faces, load_faces, load_sample
    from facespace.evaluation.evaluate import evaluate
    from facespace.evaluation.sweep import sweep
    from facespace.exploration import explore
    from facespace.gallery.gallery import Gallery
    from facespace.method import Method, load_method
    from facespace.model.model import Model, load_model
    from facespace.papers import reproduce
    from facespace.parallel import cluster
    from facespace.training import recalibrate, train
    from facespace.video.liveness import Challenge
    from facespace.video.video import Video
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'facespace' has no attribute {name!r}")
        return getattr(import_module(f"facespace.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
