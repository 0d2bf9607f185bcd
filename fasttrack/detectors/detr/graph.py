"""Turn DETR's safetensors into an ONNX graph, without torch."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from fasttrack.core.arrays import Array
from fasttrack.detectors.classes import COCO_CATEGORY_IDS
from fasttrack.detectors.detr.position import WIDTH
from fasttrack.models.graph import GraphBuilder, fold_batch_norm
from fasttrack.models.quantise import Limits, Quantiser

HEADS = 8
NORM_EPSILON = 1e-5
BACKBONE = "model.backbone.conv_encoder.model"


def convert_detr(weights_path: Path, onnx_path: Path, limits: Limits | None = None) -> None:
    """Write the graph (picture, position code) -> (class probabilities, boxes).

    With the `limits` of `measure_limits`, the heavy layers compute in 8 bits.
    """
    detr = DetrGraph(load_file(weights_path), limits)
    probabilities, boxes = detr.network()
    detr.graph.output("probabilities", probabilities, ["queries", len(COCO_CATEGORY_IDS)])
    detr.graph.output("boxes", boxes, ["queries", 4])
    detr.graph.save(onnx_path)


class DetrGraph:
    """Each method appends one part of the network. Token tensors are (tokens, width)."""

    def __init__(self, weights: Mapping[str, Array], limits: Limits | None) -> None:
        self.weights = weights
        self.graph = GraphBuilder()
        self.rounding = Quantiser(self.graph, limits)

    def network(self) -> tuple[str, str]:
        add = self.graph.add
        picture = self.graph.input("picture", [1, 3, "height", "width"])
        position = self.graph.input("position", ["cells", WIDTH])
        boxes = objects = self.decoder(self.encoder(self.backbone(picture), position), position)
        for index, activation in enumerate(("Relu", "Relu", "Sigmoid")):
            boxes = add(activation, self.linear(boxes, f"bbox_predictor.layers.{index}"))
        probabilities = add("Softmax", self.linear(objects, "class_labels_classifier"), axis=1)
        return add("Gather", probabilities, np.array(COCO_CATEGORY_IDS, np.int64), axis=1), boxes

    def backbone(self, picture: str) -> str:
        add = self.graph.add
        x = add("MaxPool", self.stem(picture), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        x = self.rounded(x, f"{BACKBONE}.conv1")
        for stage in range(1, 5):
            for index, block in enumerate(self.blocks(f"{BACKBONE}.layer{stage}", "conv1")):
                x = self.bottleneck(x, block, stride=2 if stage > 1 and index == 0 else 1)
        weight, bias = self.rounding.parameters(x, *self.parameters("model.input_projection"))
        x = self.rounded(add("Conv", x, weight, bias, kernel_shape=[1, 1]), "input_projection")
        return add("Transpose", add("Reshape", x, np.array([WIDTH, -1], np.int64)), perm=[1, 0])

    def stem(self, picture: str) -> str:
        """The 7x7 convolution at stride 2.

        In 8 bits it is written as a 4x4 convolution on squares of 2x2 pixels, which is faster.
        """
        add, name, norm = self.graph.add, f"{BACKBONE}.conv1", f"{BACKBONE}.bn1"
        if self.rounding.limits is None:
            return self.convolution(self.rounded(picture, "picture"), name, norm, 2, relu=True)
        x = self.rounded(add("SpaceToDepth", picture, blocksize=2), "picture")
        parameters = self.rounding.parameters(x, *self.folded(name, norm), arrange=_in_squares)
        y = add("Conv", x, *parameters, kernel_shape=[4, 4], pads=[2, 2, 1, 1])
        return self.rounded(add("Relu", y), name)

    def bottleneck(self, x: str, block: str, stride: int) -> str:
        y = self.convolution(x, f"{block}.conv1", f"{block}.bn1", 1, relu=True)
        y = self.convolution(y, f"{block}.conv2", f"{block}.bn2", stride, relu=True)
        y = self.convolution(y, f"{block}.conv3", f"{block}.bn3", 1)
        if f"{block}.downsample.0.weight" in self.weights:
            x = self.convolution(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        return self.rounded(self.graph.add("Relu", self.graph.add("Add", y, x)), block)

    def encoder(self, x: str, position: str) -> str:
        for layer in self.blocks("model.encoder.layers", "fc1"):
            placed = self.graph.add("Add", x, position)
            x = self.attention(x, placed, placed, x, f"{layer}.self_attn")
            x = self.feed_forward(x, layer)
        return x

    def decoder(self, memory: str, position: str) -> str:
        add = self.graph.add
        queries = self.weights["model.query_position_embeddings.weight"]
        x, query_position = map(self.graph.constant, (np.zeros_like(queries), queries))
        placed_memory = add("Add", memory, position)
        for layer in self.blocks("model.decoder.layers", "fc1"):
            placed = add("Add", x, query_position)
            x = self.attention(x, placed, placed, x, f"{layer}.self_attn")
            placed = add("Add", x, query_position)
            x = self.attention(x, placed, placed_memory, memory, f"{layer}.encoder_attn")
            x = self.feed_forward(x, layer)
        return self.layer_norm(x, "model.decoder.layernorm")

    def attention(self, x: str, query: str, key: str, value: str, name: str) -> str:
        """Return norm(x + softmax(Q K' / sqrt(d)) V), with 1 / sqrt(d) folded into Q's weights."""
        add = self.graph.add
        depth = WIDTH // HEADS

        def heads(tokens: str, order: list[int]) -> str:
            split = add("Reshape", tokens, np.array([1, -1, HEADS, depth], np.int64))
            return add("Transpose", split, perm=order)

        # Queries and keys stay exact: rounding them moves the boxes.
        q = heads(self.linear(query, f"{name}.q_proj", depth**-0.5), [0, 2, 1, 3])
        k = heads(self.linear(key, f"{name}.k_proj"), [0, 2, 3, 1])
        v = heads(self.rounded_linear(value, f"{name}.v_proj"), [0, 2, 1, 3])
        mixed = add("MatMul", add("Softmax", add("MatMul", q, k), axis=3), v)
        mixed = add("Transpose", mixed, perm=[0, 2, 1, 3])
        mixed = add("Reshape", mixed, np.array([-1, WIDTH], np.int64))
        return self.layer_norm(
            add("Add", x, self.rounded_linear(mixed, f"{name}.out_proj")), f"{name}_layer_norm"
        )

    def feed_forward(self, x: str, layer: str) -> str:
        hidden = self.graph.add("Relu", self.rounded_linear(x, f"{layer}.fc1"))
        summed = self.graph.add("Add", x, self.rounded_linear(hidden, f"{layer}.fc2"))
        return self.layer_norm(summed, f"{layer}.final_layer_norm")

    def convolution(self, x: str, name: str, norm: str, stride: int, relu: bool = False) -> str:
        weight, bias = self.folded(name, norm)
        side = weight.shape[2]
        shape = {"kernel_shape": [side] * 2, "strides": [stride] * 2, "pads": [side // 2] * 4}
        y = self.graph.add("Conv", x, *self.rounding.parameters(x, weight, bias), **shape)
        return self.rounded(self.graph.add("Relu", y) if relu else y, name)

    def folded(self, name: str, norm: str) -> tuple[Array, Array]:
        mean, variance = (self.weights[f"{norm}.running_{kind}"] for kind in ("mean", "var"))
        return fold_batch_norm(
            self.weights[f"{name}.weight"], *self.parameters(norm), mean, variance, NORM_EPSILON
        )

    def rounded(self, x: str, name: str) -> str:
        return self.rounding.value(x, name.removeprefix(f"{BACKBONE}.").removeprefix("model."))

    def linear(self, x: str, name: str, gain: float = 1.0) -> str:
        weight, bias = self.parameters(name)
        parameters = self.rounding.parameters(x, weight * gain, bias * gain)
        return self.graph.add("Gemm", x, *parameters, transB=1)

    def rounded_linear(self, x: str, name: str) -> str:
        return self.linear(self.rounded(x, name), name)

    def layer_norm(self, x: str, name: str) -> str:
        return self.graph.add("LayerNormalization", x, *self.parameters(name), epsilon=NORM_EPSILON)

    def parameters(self, name: str) -> tuple[Array, Array]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def blocks(self, stack: str, member: str) -> Iterator[str]:
        """Yield the names stack.0, stack.1, ... of the blocks that the weights hold."""
        names = (f"{stack}.{index}" for index in itertools.count())
        return itertools.takewhile(lambda name: f"{name}.{member}.weight" in self.weights, names)


def _in_squares(weight: Array) -> Array:
    """(N, 3, 7, 7) weights as (N, 12, 4, 4), for the channels that SpaceToDepth gives."""
    padded = np.pad(weight, ((0, 0), (0, 0), (1, 0), (1, 0)))
    return padded.reshape(-1, 3, 4, 2, 4, 2).transpose(0, 3, 5, 1, 2, 4).reshape(-1, 12, 4, 4)
