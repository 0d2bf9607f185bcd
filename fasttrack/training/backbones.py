"""Pretrained image backbones from the Hugging Face hub, loaded into plain torch layers.

Every backbone takes BGR pixels in 0..255, as `core.resample.crop` gives them, and may be
truncated: only the layers that it keeps are read from the weights file. Parameter names follow
the hub files, so loading needs no table.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from fasttrack.models.store import find_hub_weights

IMAGENET_MEAN_RGB = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION_RGB = (0.229, 0.224, 0.225)

RESNET18 = "timm/resnet18.a1_in1k"
MOBILENET_V4 = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
VIT_TINY = "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"
DINO_V2 = "facebook/dinov2-small"

Backbone = TypeVar("Backbone", bound=nn.Module)


def read_weights(source: str | Path) -> dict[str, Tensor]:
    """The float32 tensors of a safetensors file, or of the hub repository of that name."""
    path = Path(source)
    if path.suffix != ".safetensors":
        path = find_hub_weights(str(source))
    try:
        return {name: tensor.float() for name, tensor in load_file(path).items()}
    except SafetensorError as error:
        raise ValueError(f"{path} is not a whole safetensors file: {error}") from error


def load_pretrained(backbone: Backbone, source: str | Path) -> Backbone:
    """Fill `backbone` from a hub name or a safetensors file, and return it."""
    weights = read_weights(source)
    if "embeddings.cls_token" in weights:
        weights = _dino_in_timm_layout(weights)
    wanted = {k: v for k, v in backbone.state_dict().items() if "num_batches" not in k}
    for name, tensor in wanted.items():
        if name not in weights or weights[name].shape != tensor.shape:
            raise ValueError(
                f"{source} does not fit {type(backbone).__name__}: "
                f"it has no {name} of shape {tuple(tensor.shape)}"
            )
    backbone.load_state_dict({name: weights[name] for name in wanted}, strict=False)
    return backbone


class Standardise(nn.Module):
    """BGR in 0..255 to the standardised RGB that a backbone was trained on."""

    weight: Tensor
    bias: Tensor

    def __init__(
        self,
        mean_rgb: Sequence[float] = IMAGENET_MEAN_RGB,
        deviation_rgb: Sequence[float] = IMAGENET_DEVIATION_RGB,
    ) -> None:
        super().__init__()
        mean, deviation = torch.tensor(mean_rgb), torch.tensor(deviation_rgb)
        self.register_buffer("weight", (1 / (255 * deviation))[:, None, None], persistent=False)
        self.register_buffer("bias", (-mean / deviation)[:, None, None], persistent=False)

    def forward(self, bgr: Tensor) -> Tensor:
        blue, green, red = bgr.split(1, dim=1)
        return torch.cat([red, green, blue], dim=1) * self.weight + self.bias


class ConvNorm(nn.Module):
    """A padded convolution, batch norm and, unless `linear`, a ReLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        depthwise: bool = False,
        linear: bool = False,
        norm_name: str = "bn",
    ) -> None:
        super().__init__()
        groups = inputs if depthwise else 1
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, 1, groups, bias=False)
        self.add_module(norm_name, nn.BatchNorm2d(outputs))
        self.activation = nn.Identity() if linear else nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.children():
            x = layer(x)
        return x


class InvertedBottleneck(nn.Module):
    """MobileNetV4's block. A kernel size of 0 leaves that depthwise convolution out."""

    def __init__(
        self, inputs: int, hidden: int, outputs: int, start: int, middle: int, stride: int = 1
    ) -> None:
        super().__init__()
        if start:
            self.dw_start = ConvNorm(inputs, inputs, start, depthwise=True, linear=True)
        self.pw_exp = ConvNorm(inputs, hidden)
        if middle:
            self.dw_mid = ConvNorm(hidden, hidden, middle, stride, depthwise=True)
        self.pw_proj = ConvNorm(hidden, outputs, linear=True)
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for layer in self.children():
            y = layer(y)
        return x + y if self.residual else y


class _Pyramid(nn.Module):
    """A backbone that returns one map for each stride from 4 up to `max_stride`."""

    channels: tuple[int, ...]

    def __init__(self, max_stride: int, channels: tuple[int, ...]) -> None:
        super().__init__()
        if max_stride not in (4, 8, 16, 32):
            raise ValueError(f"max_stride must be 4, 8, 16 or 32, got {max_stride}")
        self.channels = channels[: max_stride.bit_length() - 2]
        self.standardise = Standardise()

    @staticmethod
    def _maps(x: Tensor, stages: Sequence[nn.Module]) -> list[Tensor]:
        maps = []
        for stage in stages:
            x = stage(x)
            maps.append(x)
        return maps


class MobileNetV4(_Pyramid):
    """MobileNetV4-Conv-Small (`MOBILENET_V4`): plain ReLU convolutions, quick on CPUs."""

    def __init__(self, max_stride: int = 32) -> None:
        super().__init__(max_stride, (32, 64, 96, 128))
        self.conv_stem = nn.Conv2d(3, 32, 3, 2, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(32)
        plain = [((32, 32, 3, 2), (32, 32, 1, 1)), ((32, 96, 3, 2), (96, 64, 1, 1))]
        inverted = [
            [(64, 192, 96, 5, 5, 2), *[(96, 192, 96, 0, 3)] * 4, (96, 384, 96, 3, 0)],
            [
                (96, 576, 128, 3, 3, 2),
                (128, 512, 128, 5, 5),
                (128, 512, 128, 0, 5),
                (128, 384, 128, 0, 5),
                *[(128, 512, 128, 0, 3)] * 2,
            ],
        ]
        stages = [nn.Sequential(*(ConvNorm(*a, norm_name="bn1") for a in s)) for s in plain]
        stages += [nn.Sequential(*(InvertedBottleneck(*a) for a in s)) for s in inverted]
        self.blocks = nn.ModuleList(stages[: len(self.channels)])

    def forward(self, bgr: Tensor) -> list[Tensor]:
        stem = F.relu(self.bn1(self.conv_stem(self.standardise(bgr))))
        return self._maps(stem, list(self.blocks))


class _BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        return F.relu(y + self.downsample(x))


class ResNet18(_Pyramid):
    """ResNet-18 (`RESNET18`)."""

    def __init__(self, max_stride: int = 32) -> None:
        super().__init__(max_stride, (64, 128, 256, 512))
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        for index, width in enumerate(self.channels):
            blocks = _BasicBlock(max(64, width // 2), width), _BasicBlock(width, width)
            self.add_module(f"layer{index + 1}", nn.Sequential(*blocks))

    def forward(self, bgr: Tensor) -> list[Tensor]:
        stem = F.max_pool2d(F.relu(self.bn1(self.conv1(self.standardise(bgr)))), 3, 2, 1)
        stages = [self.get_submodule(f"layer{i + 1}") for i in range(len(self.channels))]
        return self._maps(stem, stages)


class TransformerBlock(nn.Module):
    """A pre-norm encoder block over tokens of shape (batch, count, width)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.attn = nn.ModuleDict(
            {"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)}
        )
        self.mlp = nn.ModuleDict(
            {"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)}
        )

    def forward(self, tokens: Tensor) -> Tensor:
        batch, count, width = tokens.shape
        packed = self.attn["qkv"](self.norm1(tokens)).reshape(batch, count, 3, self.heads, -1)
        query, key, value = packed.permute(2, 0, 3, 1, 4).unbind()
        attended = F.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.attn["proj"](attended.transpose(1, 2).reshape(batch, count, width))
        hidden = F.gelu(self.mlp["fc1"](self.norm2(tokens)))
        result: Tensor = tokens + self.mlp["fc2"](hidden)
        return result


class VisionTransformer(nn.Module):
    """A plain ViT. The defaults fit `VIT_TINY`; a smaller `depth` keeps the first blocks.

    Args:
        grid: The side, in patches, of the stored position table.
        standardise: The pixel statistics of pretraining; 0.5 and 0.5 by default, as for AugReg.
    """

    def __init__(
        self,
        width: int = 192,
        depth: int = 12,
        heads: int = 3,
        patch: int = 16,
        grid: int = 14,
        standardise: Standardise | None = None,
    ) -> None:
        super().__init__()
        self.width, self.patch, self.grid = width, patch, grid
        self.standardise = standardise or Standardise((0.5,) * 3, (0.5,) * 3)
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, width, patch, patch)})
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, 1 + grid * grid, width))
        self.blocks = nn.Sequential(*(TransformerBlock(width, heads) for _ in range(depth)))
        self.norm = nn.LayerNorm(width, 1e-6)

    def positions(self, rows: int, columns: int) -> Tensor:
        """The position table resampled to a grid: (1, rows * columns, width)."""
        table = self.pos_embed[:, 1:].unflatten(1, (self.grid, self.grid)).permute(0, 3, 1, 2)
        return F.interpolate(table, (rows, columns), mode="bicubic").flatten(2).transpose(1, 2)

    def patch_tokens(self, bgr: Tensor) -> Tensor:
        """One token a patch, without positions: (batch, rows * columns, width)."""
        patches: Tensor = self.patch_embed["proj"](self.standardise(bgr))
        return patches.flatten(2).transpose(1, 2)

    def forward(self, bgr: Tensor) -> Tensor:
        """The last features as a map: (batch, width, rows, columns)."""
        rows, columns = bgr.shape[2] // self.patch, bgr.shape[3] // self.patch
        tokens = self.patch_tokens(bgr) + self.positions(rows, columns)
        summary = (self.cls_token + self.pos_embed[:, :1]).expand(len(bgr), -1, -1)
        encoded: Tensor = self.norm(self.blocks(torch.cat([summary, tokens], dim=1)))
        return encoded[:, 1:].transpose(1, 2).unflatten(2, (rows, columns))


def dino_v2_small() -> VisionTransformer:
    """The layers that fit `DINO_V2`."""
    return VisionTransformer(384, 12, 6, patch=14, grid=37, standardise=Standardise())


def _dino_in_timm_layout(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename DINOv2's tensors, join query, key and value, and fold in its layer scales."""
    renamed = {
        "cls_token": weights["embeddings.cls_token"],
        "pos_embed": weights["embeddings.position_embeddings"],
    }
    depth = sum(name.endswith("layer_scale1.lambda1") for name in weights)
    for kind in ("weight", "bias"):
        patches = weights[f"embeddings.patch_embeddings.projection.{kind}"]
        renamed |= {f"patch_embed.proj.{kind}": patches}
        renamed |= {f"norm.{kind}": weights[f"layernorm.{kind}"]}
        for index in range(depth):
            old, new = f"encoder.layer.{index}.", f"blocks.{index}."
            for layer in ("norm1", "norm2", "mlp.fc1"):
                renamed[f"{new}{layer}.{kind}"] = weights[f"{old}{layer}.{kind}"]
            parts = [f"{old}attention.attention.{p}.{kind}" for p in ("query", "key", "value")]
            renamed[f"{new}attn.qkv.{kind}"] = torch.cat([weights[part] for part in parts])
            scaled = {"attn.proj": ("attention.output.dense", 1), "mlp.fc2": ("mlp.fc2", 2)}
            for layer, (source, number) in scaled.items():
                scale = weights[f"{old}layer_scale{number}.lambda1"]
                tensor = weights[f"{old}{source}.{kind}"]
                renamed[f"{new}{layer}.{kind}"] = tensor * (
                    scale[:, None] if kind == "weight" else scale
                )
    return renamed
