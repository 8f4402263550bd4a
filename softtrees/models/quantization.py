"""Inference with frozen encoders on oneDNN, in int8 or with packed weights, and without padding.

These are the kernels that `torch.compile` would select, without its compilation time.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import PreTrainedModel

from softtrees.hub.download import locate_model
from softtrees.models.encoder import Encoder, SubwordTokenizer, get_position_offset, load_transformer
from softtrees.models.lora import LoraWeights
from softtrees.utils.batching import BATCH_BUDGET
from softtrees.utils.devices import ComputeConfig, limit_kernel_caches

# AVX2 adds two products of an activation and a weight in 16 bits. Larger weights would overflow that.
_MAX_QUANTIZED_WEIGHT = 63
_MAX_QUANTIZED_ACTIVATION = 255
_EPSILON = 1e-12
_CALIBRATION_LENGTH = 64  # Subwords.

type LinearFunction = Callable[[Tensor], Tensor]
# Builds a layer from a weight, a bias, calibration inputs, and whether to apply a GELU to the output.
type LinearKernel = Callable[[Tensor, Tensor, Tensor, bool], LinearFunction]


class FrozenEncoderCache:
    """Loads each frozen encoder once, so that parsers and aligners use one copy of its weights."""

    def __init__(self) -> None:
        self._encoders: dict[tuple, Encoder] = {}

    def load(
        self,
        name: str,
        revision: str | None,
        layers: tuple[int, ...],
        compute_config: ComputeConfig,
        lora_weights: LoraWeights | None = None,
    ) -> Encoder:
        """Return the encoder in the directory or Hub repo `name`, with `lora_weights` merged. This may download it."""
        key = (name, revision, layers, compute_config, lora_weights.compute_digest() if lora_weights else None)
        if key not in self._encoders:
            limit_kernel_caches()
            directory = locate_model(name, revision).directory
            network = load_transformer(directory, max(layers))
            if lora_weights:
                lora_weights.merge_into(network)
            tokenizer = SubwordTokenizer.from_directory(directory)
            self._encoders[key] = build_frozen_encoder(network, tokenizer, layers, compute_config)
            if compute_config.device.type == "cpu" and UnpaddedForward.is_supported(network):
                embedding = MemoryMappedEmbedding.from_directory(directory, compute_config.dtype)
                if embedding:
                    network.set_input_embeddings(embedding)
        return self._encoders[key]


def build_frozen_encoder(
    network: PreTrainedModel, tokenizer: SubwordTokenizer, layers: Sequence[int], compute_config: ComputeConfig
) -> Encoder:
    """Freeze `network` and wrap it in an `Encoder`, which uses oneDNN if the architecture and the CPU support it."""
    freeze_transformer(network, compute_config)
    kernel = select_linear_kernel(compute_config) if UnpaddedForward.is_supported(network) else None
    if not kernel:
        return Encoder(network, tokenizer, layers, compute_config.dtype)
    # float16 halves the memory of the states, and its rounding error is below that of int8.
    output_dtype = torch.float16 if compute_config.int8 else compute_config.dtype
    calibration_length = min(_CALIBRATION_LENGTH, network.config.max_position_embeddings // 2)
    calibration_ids = [index * 100 % network.config.vocab_size for index in range(1, calibration_length)]
    forward = UnpaddedForward(network, kernel, tokenizer.prefix_ids + calibration_ids + tokenizer.suffix_ids)
    return Encoder(network, tokenizer, layers, output_dtype, forward)


def freeze_transformer(network: PreTrainedModel, compute_config: ComputeConfig) -> None:
    """Disable the gradients of `network`, and move it to the device and dtype of `compute_config`."""
    network.requires_grad_(False).eval().to(compute_config.device)
    # The word embeddings are cast after the lookup. They stay memory-mapped, so only the rows in use are read.
    embeddings = network.get_input_embeddings()
    embeddings.register_forward_hook(lambda _module, _inputs, outputs: outputs.to(compute_config.dtype))
    for module in network.modules():
        if module is not embeddings:
            for parameter in module.parameters(recurse=False):
                parameter.data = parameter.data.to(compute_config.dtype)


def select_linear_kernel(compute_config: ComputeConfig) -> LinearKernel | None:
    """Return the oneDNN kernel, or `None` if the CPU lacks its instructions or torch lacks its private operators."""
    required_capability = "avx512_bf16" if compute_config.dtype == torch.bfloat16 else "avx2"
    if compute_config.device.type != "cpu" or not torch.cpu.get_capabilities().get(required_capability):
        return None
    kernel = Int8Linear if compute_config.int8 else PackedLinear
    identity = torch.eye(2, dtype=compute_config.dtype)
    try:
        outputs = kernel(identity, identity.new_zeros(2), identity, False)(identity)
    except AttributeError, RuntimeError, TypeError:
        return None
    return kernel if torch.allclose(outputs, identity, atol=0.01) else None


class PackedLinear:
    """A linear layer whose weight is reordered into oneDNN's layout once."""

    def __init__(self, weight: Tensor, bias: Tensor, _calibration_inputs: Tensor, apply_gelu: bool) -> None:
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, BATCH_BUDGET)
        self.bias = bias
        self.activation = "gelu" if apply_gelu else "none"

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, self.activation, [], "none")


class Int8Linear:
    """A linear layer in int8. Each input row is quantized with a separate scale, so no row depends on another.

    An encoder has a few outlier dimensions, which would dominate that scale. So the mean of `calibration_inputs` is
    folded into the bias, and the square root of an outlier's relative standard deviation into the weight
    (SmoothQuant; Xiao et al., 2023).

    A down projection overwrites its input, which is the largest tensor of the forward pass and is not used again.
    """

    def __init__(self, weight: Tensor, bias: Tensor, calibration_inputs: Tensor, apply_gelu: bool) -> None:
        std, mean = torch.std_mean(calibration_inputs, 0)
        smoothing = (std / std.median().clamp(min=_EPSILON)).clamp(min=1).sqrt()
        self.is_down_projection = weight.shape[1] > len(weight)
        if self.is_down_projection:  # Its input is a GELU's output, which varies too much by word to be calibrated.
            smoothing = torch.ones_like(smoothing)
        self.input_scale = 1 / smoothing
        self.input_shift = -mean / smoothing
        self.bias = bias + weight @ mean
        self.apply_gelu = apply_gelu
        weight = weight * smoothing
        self.weight_scales = torch.maximum(weight.amax(1), -weight.amin(1)).clamp(min=_EPSILON) / _MAX_QUANTIZED_WEIGHT
        quantized_weight = weight.div_(self.weight_scales[:, None]).round_()
        self.weight = torch.ops.onednn.qlinear_prepack(quantized_weight.to(torch.int8), None)
        self.weight_sums = quantized_weight.sum(1) * self.weight_scales
        self.zero_points = torch.zeros(len(weight), dtype=torch.int64)

    def __call__(self, inputs: Tensor) -> Tensor:
        if self.is_down_projection:
            inputs = inputs.add_(self.input_shift)
        else:
            inputs = torch.addcmul(self.input_shift, inputs, self.input_scale)
        row_minima = inputs.amin(1, keepdim=True)
        row_scales = (inputs.amax(1, keepdim=True) - row_minima).clamp_(min=_EPSILON) / _MAX_QUANTIZED_ACTIVATION
        # A cast through int16 is faster than a direct cast to uint8.
        codes = inputs.sub_(row_minima - row_scales / 2).div_(row_scales).short().to(torch.uint8)
        outputs = torch.ops.onednn.qlinear_pointwise(
            codes,
            1.0,
            0,
            self.weight,
            self.weight_scales,
            self.zero_points,
            None,
            1.0,
            0,
            torch.float32,
            "none",
            [],
            "",
        )
        torch.addcmul(self.bias, outputs.addcmul_(row_minima / row_scales, self.weight_sums), row_scales, out=outputs)
        return torch.ops.aten.gelu_(outputs) if self.apply_gelu else outputs


class UnpaddedForward:
    """A `ForwardFunction` for a frozen BERT or RoBERTa on a CPU, which concatenates the rows instead of padding them.

    Args:
        network: The transformer. Its layers are removed from it as they are converted.
        kernel: The implementation of the linear layers.
        calibration_ids: A row of subword ids, whose activations calibrate the linear layers.
    """

    def __init__(self, network: PreTrainedModel, kernel: LinearKernel, calibration_ids: list[int]) -> None:
        calibration_inputs = _record_linear_inputs(network, calibration_ids)
        self.embeddings = network.embeddings
        self.position_offset = get_position_offset(network)
        self.layers = []
        while network.encoder.layer:  # One at a time, so that two copies of the weights are never allocated.
            self.layers.append(_UnpaddedLayer(network.encoder.layer.pop(0), kernel, calibration_inputs))

    @staticmethod
    def is_supported(network: PreTrainedModel) -> bool:
        config = network.config
        is_bert = config.model_type in ("bert", "roberta", "xlm-roberta")
        return is_bert and config.hidden_act == "gelu" and not config.is_decoder

    @torch.no_grad()
    def __call__(self, rows: Sequence[list[int]], layers: Sequence[int]) -> list[Tensor]:
        input_ids = torch.as_tensor(np.concatenate(rows))[None]
        positions = np.concatenate([np.arange(len(row)) for row in rows])
        position_ids = torch.as_tensor(positions)[None] + self.position_offset
        group_shapes = [(len(list(group)), length) for length, group in groupby(map(len, rows))]
        token_type_ids = torch.zeros_like(input_ids)
        states = [self.embeddings(input_ids=input_ids, position_ids=position_ids, token_type_ids=token_type_ids)[0]]
        for layer in self.layers:
            states.append(layer(states[-1], group_shapes))
        return [states[index] for index in layers]


class _UnpaddedLayer:
    """One BERT layer on states of shape [subwords, hidden]."""

    def __init__(self, layer: Any, kernel: LinearKernel, calibration_inputs: Mapping[int, Tensor]) -> None:
        def fuse_linears(*linears: nn.Linear, apply_gelu: bool = False) -> LinearFunction:
            weight = torch.cat([linear.weight for linear in linears])
            bias = torch.cat([linear.bias for linear in linears])
            return kernel(weight, bias, calibration_inputs[id(linears[0])], apply_gelu)

        attention = layer.attention.self
        self.head_count = attention.num_attention_heads
        self.query_key_value = fuse_linears(attention.query, attention.key, attention.value)
        self.attention_output = fuse_linears(layer.attention.output.dense)
        self.attention_norm = layer.attention.output.LayerNorm
        self.up_projection = fuse_linears(layer.intermediate.dense, apply_gelu=True)
        self.down_projection = fuse_linears(layer.output.dense)
        self.output_norm = layer.output.LayerNorm

    def __call__(self, states: Tensor, group_shapes: Sequence[tuple[int, int]]) -> Tensor:
        """Apply the layer. `group_shapes` has the row count and length of each group of equally long rows."""
        groups = self.query_key_value(states).split([row_count * length for row_count, length in group_shapes])
        contexts = []
        for group, shape in zip(groups, group_shapes, strict=True):
            # Each is [rows, heads, subwords, head size].
            query, key, value = group.view(*shape, 3, self.head_count, -1).permute(2, 0, 3, 1, 4)
            contexts.append(scaled_dot_product_attention(query, key, value).transpose(1, 2).reshape(len(group), -1))
        states = self.attention_norm(self.attention_output(torch.cat(contexts)).add_(states))
        return self.output_norm(self.down_projection(self.up_projection(states)).add_(states))


def _record_linear_inputs(network: PreTrainedModel, input_ids: list[int]) -> dict[int, Tensor]:
    """Run `network` on `input_ids`, and return the input of each linear layer by the layer's `id`."""
    inputs_by_layer: dict[int, Tensor] = {}

    def record_input(linear: nn.Module, arguments: tuple[Tensor]) -> None:
        inputs_by_layer[id(linear)] = arguments[0][0]

    for module in network.encoder.modules():
        if isinstance(module, nn.Linear):
            module.register_forward_pre_hook(record_input)
    network(input_ids=torch.tensor([input_ids]))
    return inputs_by_layer


class MemoryMappedEmbedding(nn.Module):
    """An embedding that maps its file again for each batch. A persistent mapping exceeds a gigabyte on varied text."""

    def __init__(self, path: Path, weight_key: str, dtype: torch.dtype) -> None:
        super().__init__()
        self.path = path
        self.weight_key = weight_key
        self.dtype = dtype

    @classmethod
    def from_directory(cls, directory: Path, dtype: torch.dtype) -> MemoryMappedEmbedding | None:
        """Return the word embeddings of the BERT or RoBERTa in `directory`, or `None` if its weights are sharded."""
        path = directory / "model.safetensors"
        if not path.exists():
            return None
        with safe_open(path, "pt") as file:
            keys = file.keys()
        return next((cls(path, key, dtype) for key in keys if key.endswith("word_embeddings.weight")), None)

    def forward(self, input_ids: Tensor) -> Tensor:
        with safe_open(self.path, "pt") as file:
            return nn.functional.embedding(input_ids, file.get_tensor(self.weight_key)).to(self.dtype)
