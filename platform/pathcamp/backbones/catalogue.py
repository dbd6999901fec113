"""The backbones that have a name, and where each family of models keeps its parts."""

from dataclasses import dataclass

from pydantic import Field, field_validator

from pathcamp.values import Value


class BackboneChoice(Value):
    encoder: str
    """A hub id or a folder."""
    decoder: str
    image_size: int = Field(default=224, ge=16, le=1024)
    fast: bool = False

    @field_validator("fast")
    @classmethod
    def _exact_only(cls, fast: bool) -> bool:
        if fast:
            raise ValueError("not in this release")
        return fast


PRESETS = {
    "phikon-plip": BackboneChoice(encoder="owkin/phikon", decoder="vinid/plip"),
    "small": BackboneChoice(encoder="facebook/dinov2-small", decoder="distilbert/distilgpt2", image_size=112),
}

LICENCES = {
    "owkin/phikon": "Owkin non-commercial licence",
    "facebook/dinov2-small": "Apache-2.0",
    "distilbert/distilgpt2": "Apache-2.0",
    "google/vit-base-patch16-224": "Apache-2.0",
    "openai-community/gpt2": "MIT",
}


@dataclass(frozen=True)
class Family:
    """Module paths in transformers."""

    model_class: str
    blocks: str
    final_norm: str
    lora_targets: dict[str, str]
    """Our stored name for each adapted layer, and its path in a block."""


@dataclass(frozen=True)
class EncoderFamily(Family):
    norms: tuple[str, str]
    """Before attention, and before the MLP."""
    scales: tuple[str, str] | None = None


@dataclass(frozen=True)
class DecoderFamily(Family):
    token_embedding: str
    position_embedding: str
    starts_with_token: bool
    transposed: bool = False
    """Its linear layers store (inputs, outputs)."""


def _qkv(attention: str) -> dict[str, str]:
    return {name: f"{attention}.{name}_proj" for name in "qkv"}


_CLIP_TEXT = DecoderFamily(
    "CLIPTextModel",
    "encoder.layers",
    "final_layer_norm",
    _qkv("self_attn"),
    token_embedding="embeddings.token_embedding",
    position_embedding="embeddings.position_embedding",
    starts_with_token=True,
)

# Keyed by the `model_type` of a model's config.json.
ENCODERS = {
    "vit": EncoderFamily("ViTModel", "layers", "layernorm", _qkv("attention"), ("layernorm_before", "layernorm_after")),
    "dinov2": EncoderFamily(
        "Dinov2Model",
        "encoder.layer",
        "layernorm",
        _qkv("attention"),
        norms=("norm1", "norm2"),
        scales=("layer_scale1", "layer_scale2"),
    ),
}
DECODERS = {
    "gpt2": DecoderFamily(
        "GPT2Model", "h", "ln_f", {"qkv": "attn.c_attn"}, "wte", "wpe", starts_with_token=False, transposed=True
    ),
    "clip": _CLIP_TEXT,
    "clip_text_model": _CLIP_TEXT,
}
