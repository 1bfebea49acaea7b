"""Face recognition and authentication by Independent Component Analysis."""

from facespace.errors import FacespaceError
from facespace.version import __version__

# Each name is imported when it is first used, so that the command line starts quickly.
lazy from facespace.comparison import compare
lazy from facespace.datasets import Faces, load_faces, load_sample
lazy from facespace.evaluation.evaluate import evaluate
lazy from facespace.evaluation.sweep import sweep
lazy from facespace.gallery.gallery import Gallery
lazy from facespace.method import Method, load_method
lazy from facespace.model.model import Model, load_model
lazy from facespace.papers import reproduce
lazy from facespace.parallel import cluster
lazy from facespace.report.explorer import explore
lazy from facespace.training.fitting import recalibrate, train
lazy from facespace.video.liveness import Challenge
lazy from facespace.video.video import Video
lazy from facespace.webhook import Webhook

__all__ = [
    "Challenge",
    "Faces",
    "FacespaceError",
    "Gallery",
    "Method",
    "Model",
    "Video",
    "Webhook",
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
