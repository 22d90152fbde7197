"""OWL-ViT and SAM 2. Importing this module imports torch."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from transformers import OwlViTForObjectDetection, OwlViTProcessor, Sam2Model

from gap_core.errors import ToolError

_Chosen = TypeVar("_Chosen", bound="_Model")
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class _Model:
    """A network that sees an image once, however many questions follow: seeing is nearly all the work."""

    architecture: ClassVar[Any]
    variable: ClassVar[str]
    default: ClassVar[str]
    lock: ClassVar[threading.Lock]

    def __init__(self, source: str, device: str) -> None:
        network, loading = self.architecture.from_pretrained(
            source, use_safetensors=True, dtype=torch.float32, output_loading_info=True
        )
        if loading["missing_keys"]:  # transformers would fill them with random numbers.
            raise ValueError(f"Its weights are not those of a {self.architecture.__name__}.")
        self.network = network.to(device)
        self.device = device
        self._seen: tuple[NDArray[np.uint8], Any] | None = None

    @classmethod
    @functools.cache
    def _loaded(cls, source: str, device: str) -> Any:
        return cls(source, device)

    @classmethod
    @contextlib.contextmanager
    def in_use(cls: type[_Chosen], tool_name: str) -> Iterator[_Chosen]:
        """The model that the environment chooses, for one caller at a time."""
        source = os.path.expanduser(os.environ.get(cls.variable) or cls.default)  # noqa: PTH111 - it may be a name
        device = os.environ.get("GAP_VISION_DEVICE") or _best_device()
        with cls.lock:
            try:
                model = cls._loaded(source, device)
            except Exception as error:
                raise ToolError(
                    tool_name,
                    f"Cannot load {source!r} on {device}: {error} "
                    f"Set {cls.variable} to a model's name or folder, such as {cls.default}.",
                ) from error
            with torch.inference_mode():
                yield model

    def features(self, rgb: NDArray[np.uint8]) -> Any:
        if self._seen is None or not np.array_equal(self._seen[0], rgb):
            self._seen = rgb.copy(), self._see(Image.fromarray(rgb))
        return self._seen[1]

    def _see(self, image: Image.Image) -> Any:
        raise NotImplementedError


def _best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


class Detector(_Model):
    architecture = OwlViTForObjectDetection
    variable = "GAP_VISION_DETECTOR"
    default = "google/owlvit-base-patch32"
    lock = threading.Lock()

    def __init__(self, source: str, device: str) -> None:
        super().__init__(source, device)
        self.processor = OwlViTProcessor.from_pretrained(source)

    def _see(self, image: Image.Image) -> Any:
        pixels = self.processor(images=image, return_tensors="pt")["pixel_values"]
        return self.network.image_embedder(pixels.to(self.device))[0]

    def score_boxes(self, rgb: NDArray[np.uint8], caption: str) -> tuple[NDArray[Any], NDArray[Any]]:
        """The corners of one box for each patch of the image, in pixels, and its score."""
        tokens = self.processor.tokenizer([caption], return_tensors="pt").to(self.device)
        excess = tokens["input_ids"].shape[1] - self.network.config.text_config.max_position_embeddings
        if excess > 0:
            raise ToolError(
                "vision.detect", f"query is {excess} tokens too long. Use ten short words at most."
            )
        text = self.network.owlvit.get_text_features(**tokens).pooler_output
        grid = self.features(rgb)
        patches = grid.flatten(1, 2)
        logits, _ = self.network.class_predictor(patches, text[None])
        centres, sizes = self.network.box_predictor(patches, grid)[0].split(2, dim=1)
        corners = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1).clamp(0, 1)
        height, width, _ = rgb.shape
        return corners.cpu().numpy() * ([width, height] * 2), logits[0, :, 0].sigmoid().cpu().numpy()


class Segmenter(_Model):
    architecture = Sam2Model
    variable = "GAP_VISION_SEGMENTER"
    default = "facebook/sam2.1-hiera-tiny"
    lock = threading.Lock()

    @property
    def _side(self) -> int:
        return int(self.network.config.prompt_encoder_config.image_size)

    def _see(self, image: Image.Image) -> Any:
        # SAM 2's own processor does only this, but needs torchvision.
        square = np.asarray(image.resize((self._side, self._side), Image.Resampling.BILINEAR))
        pixels = torch.from_numpy(((square / 255 - _IMAGENET_MEAN) / _IMAGENET_STD).astype(np.float32))
        return self.network.get_image_embeddings(pixels.permute(2, 0, 1)[None].to(self.device))

    def outline(self, rgb: NDArray[np.uint8], corners: list[float]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The model's masks for a box, and the overlap that it expects each to have with the truth."""
        height, width, _ = rgb.shape
        box = torch.tensor([[corners]]) * self._side / torch.tensor([width, height] * 2)
        found = self.network(image_embeddings=self.features(rgb), input_boxes=box.to(self.device))
        logits = torch.nn.functional.interpolate(found.pred_masks[0], (height, width), mode="bilinear")
        return (logits[0] > 0).cpu().numpy(), found.iou_scores[0, 0].cpu().numpy()
