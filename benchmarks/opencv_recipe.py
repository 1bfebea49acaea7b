"""OpenCV's own recipe for face recognition, which is the ready model's peer."""

import cv2
import numpy as np
from common import network, yunet

# The cosine from which OpenCV's tutorial takes two faces for one person.
THRESHOLD = 0.363
_LANDMARKS = np.array(
    [
        (38.2946, 51.6963),
        (73.5318, 51.5014),
        (56.0252, 71.7366),
        (41.5493, 92.3655),
        (70.7299, 92.2041),
    ]
)


class Recipe:
    """Detect at full size, warp by five landmarks, and embed. One thread may use it at a time."""

    def __init__(self):
        self._detector = cv2.FaceDetectorYN.create(str(yunet()), "", (320, 320), 0.6)
        # cv2.FaceRecognizerSF refuses this file, so its two steps are spelled out.
        self._net = cv2.dnn.readNetFromONNX(str(network()))

    def embed(self, image):
        """The embedding of the face nearest to the middle of a BGR image, or zeros."""
        self._detector.setInputSize(image.shape[1::-1])
        faces = self._detector.detect(image)[1]
        if faces is None:
            return np.zeros(128, np.float32)
        offsets = faces[:, :2] + faces[:, 2:4] / 2 - np.divide(image.shape[1::-1], 2)
        landmarks = faces[np.hypot(*offsets.T).argmin(), 4:14].reshape(5, 2)
        # With so wide a tolerance, this is the least-squares fit to all five.
        warp, _ = cv2.estimateAffinePartial2D(landmarks, _LANDMARKS, ransacReprojThreshold=99)
        crop = cv2.warpAffine(image, warp, (112, 112))
        self._net.setInput(cv2.dnn.blobFromImage(crop, swapRB=True), "data")
        output = self._net.forward()[0]
        return output / np.linalg.norm(output)
