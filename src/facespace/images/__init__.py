"""From a file, an upload or an array to an aligned grey face."""

from facespace.images.align import Aligner, Located, choose_aligner
from facespace.images.decode import Picture, decode, image_size
from facespace.images.detect import Detector, DetectorSource, load_detector
from facespace.images.geometry import Box, Eyes, Frame
from facespace.images.sources import ImageSource, Upload, describe

__all__ = [
    "Aligner",
    "Box",
    "Detector",
    "DetectorSource",
    "Eyes",
    "Frame",
    "ImageSource",
    "Located",
    "Picture",
    "Upload",
    "choose_aligner",
    "decode",
    "describe",
    "image_size",
    "load_detector",
]
