"""From a file, an upload or an array to a found face, and from that to a crop."""

from facespace.images.acquire import Acquired, Cutter, Images, acquire, image_list
from facespace.images.decode import Picture, decode, image_size
from facespace.images.detect import Detector, DetectorSource, load_detector
from facespace.images.face import FoundFace
from facespace.images.finder import FaceFinder, choose_finder
from facespace.images.geometry import Box, Eyes, Frame
from facespace.images.sources import ImageSource, Upload, describe

__all__ = [
    "Acquired",
    "Box",
    "Cutter",
    "Detector",
    "DetectorSource",
    "Eyes",
    "FaceFinder",
    "FoundFace",
    "Frame",
    "ImageSource",
    "Images",
    "Picture",
    "Upload",
    "acquire",
    "choose_finder",
    "decode",
    "describe",
    "image_list",
    "image_size",
    "load_detector",
]
