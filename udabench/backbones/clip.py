"""Backbones with a text side: any model of open_clip."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from udabench.backbones.backbone import Backbone, Extractor, weights_needed
from udabench.backbones.name import CLIP_ALIASES, OPEN_CLIP
from udabench.errors import refuse_unknown


@dataclass
class OpenClip(Backbone):
    """The projected features of `open-clip:MODEL/WEIGHTS`, or of `open-clip:hf-hub:OWNER/MODEL`."""

    name: str
    revision = "1"  # raise it when a change moves the features of images or of class names

    def load(self, preprocess: str, image_size: int | None) -> Extractor:
        import open_clip

        model_name, tag = CLIP_ALIASES.get(self.name, self.name).removeprefix(f"{OPEN_CLIP}:"), None
        if not model_name.startswith("hf-hub:"):
            refuse_unknown(
                "open_clip model", [model_name], ["/".join(p) for p in open_clip.list_pretrained()]
            )
            model_name, tag = model_name.split("/")
        with weights_needed(self.name):
            model, transform = open_clip.create_model_from_pretrained(
                model_name,
                tag,
                # OpenAI's weights were trained with QuickGELU, whatever the model's name says.
                force_quick_gelu=bool(
                    tag and open_clip.get_pretrained_cfg(model_name, tag).get("quick_gelu")
                ),
                force_image_size=image_size,
                image_resize_mode="squash" if preprocess == "squash" else None,
            )
            tokenize = _tokenizer(model_name)
        model.eval()
        return Extractor(
            _ImageSide(model.visual), transform, lambda texts: model.encode_text(tokenize(texts))
        )


class _ImageSide(torch.nn.Module):
    def __init__(self, visual: torch.nn.Module) -> None:
        super().__init__()
        self.visual = visual

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = self.visual(images)
        return features[0] if isinstance(features, tuple) else features  # CoCa also gives its tokens


def _tokenizer(model_name: str) -> Callable[[Sequence[str]], torch.Tensor]:
    import open_clip

    text_side = (open_clip.get_model_config(model_name) or {}).get("text_cfg", {})
    if not text_side.get("hf_tokenizer_name", "").startswith("timm/"):
        return open_clip.get_tokenizer(model_name)
    from transformers import PretrainedConfig

    # These repositories have no config.json, and a mirror of the Hub may answer that with an error.
    return open_clip.get_tokenizer(model_name, config=PretrainedConfig())
