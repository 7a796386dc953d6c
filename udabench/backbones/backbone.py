"""What a backbone is."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from PIL.Image import Image

from udabench.errors import UdabenchError
from udabench.plugins.code import code_digest


@dataclass(frozen=True)
class Extractor:
    """A loaded backbone, as `Backbone.load` returns it.

    Parameters
    ----------
    network : torch.nn.Module
        Maps a batch of n transformed images to features of shape (n, ...), which are flattened.
    transform : callable
        Maps one RGB image from Pillow to a tensor, of the same shape for every image.
    encode_text : callable, optional
        Maps a list of n sentences to features of shape (n, width), in the space of the images'.
    """

    network: torch.nn.Module
    transform: Callable[[Image], torch.Tensor]
    encode_text: Callable[[Sequence[str]], torch.Tensor] | None = None


class Backbone(ABC):
    """A pretrained network, whose features are cached.

    A subclass sets `name`, which `--backbone` takes, and defines `load`. See docs/extending.md.
    """

    name: str

    @abstractmethod
    def load(self, preprocess: str, image_size: int | None) -> Extractor:
        """Build the network with its weights. This is called only when images must be encoded.

        Parameters
        ----------
        preprocess : {"native", "squash"}
            Whether to prepare images in the network's own way, or to resize them without cropping.
        image_size : int or None
            The side in pixels, if the user chose one.

        Returns
        -------
        Extractor
        """

    @property
    def revision(self) -> str:
        """The version of its features, by default a hash of its code. Override it if weights can change."""
        return code_digest(type(self)) or uuid.uuid4().hex


@contextmanager
def weights_needed(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client has no common base class for its errors
        raise UdabenchError(
            f"Cannot load the weights of {name}: {str(error).strip().splitlines()[0]}\n"
            "Without a connection, go on with the weight-free backbone: --backbone pixels"
        ) from error
