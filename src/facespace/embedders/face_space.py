"""A fitted method on pixels, read in both directions: faces to components, and back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facespace.arrays import Array
from facespace.embedders.chain import Chain
from facespace.embedders.grey import GreyEmbedder
from facespace.errors import RequestError


def is_on_pixels(chain: Chain) -> bool:
    """Whether the chain is linear in a face's pixels, so that its components are images."""
    return type(chain.embedder) is GreyEmbedder and chain.subspace is not None


@dataclass(frozen=True)
class FaceSpace:
    """A face as the mean face plus a weighted sum of basis images.

    Images are as the method sees them, after it has normalised their light.
    """

    chain: Chain

    def __post_init__(self) -> None:
        if not is_on_pixels(self.chain):
            raise RequestError(
                f"The components of {self.chain.method.name} are no images. That takes a method "
                "on pixels with PCA, such as eigenfaces or bartlett-1."
            )

    @property
    def mean_face(self) -> Array:
        """The training faces' mean, (height, width)."""
        assert self.chain.subspace is not None
        return self.chain.subspace.mean.reshape(self.chain.embedder.crop_type.shape)

    @cached_property
    def basis_images(self) -> Array:
        """What one unit of each component adds to a face, (components, height, width)."""
        assert self.chain.subspace is not None and self.chain.projection.transform is not None
        images = np.linalg.pinv(self.chain.projection.transform) @ self.chain.subspace.axes
        return np.reshape(images, (-1, *self.mean_face.shape))

    def transform(self, faces: Array) -> Array:
        """The components (n, k) of aligned faces (n, height, width)."""
        return self.chain.embed(faces)

    def inverse_transform(self, components: Array) -> Array:
        """Faces (n, height, width) rebuilt from their components, or from only the first few."""
        components = np.asarray(components)
        most = len(self.basis_images)
        if components.ndim != 2 or components.shape[1] > most:
            raise RequestError(
                f"It takes a row of up to {most} components for each face, "
                f"and not an array of the shape {components.shape}."
            )
        basis = self.basis_images[: components.shape[1]]
        return np.asarray(self.mean_face + np.tensordot(components, basis, axes=1))
