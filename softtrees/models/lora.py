"""Low-rank adaptation of an encoder (LoRA; Hu et al., 2022): small to store, and without cost once merged."""

from collections.abc import Iterator, Mapping, Sequence

import torch
import xxhash
from torch import Tensor, nn


class LoraLayer(nn.Module):
    """The low-rank update `up @ down` of one linear layer's weight."""

    def __init__(self, out_features: int, rank: int, in_features: int) -> None:
        super().__init__()
        self.up = nn.Parameter(torch.zeros(out_features, rank))
        self.down = nn.Parameter(torch.randn(rank, in_features) / in_features**0.5)

    def add_to_output(self, _linear: nn.Module, inputs: tuple[Tensor], outputs: Tensor) -> Tensor:
        """Add the update's term to `outputs`. This is a forward hook of the linear layer."""
        return outputs + nn.functional.linear(nn.functional.linear(inputs[0], self.down), self.up)


class LoraWeights(nn.ModuleList):
    """The low-rank updates of an encoder, stored separately from it.

    Args:
        shapes: `[out_features, rank, in_features]` for each linear layer, by its module name in the encoder.
    """

    def __init__(self, shapes: Mapping[str, Sequence[int]]) -> None:
        self.module_names = sorted(shapes)
        super().__init__(LoraLayer(*shapes[name]) for name in self.module_names)

    @staticmethod
    def compute_shapes(network: nn.Module, rank: int) -> dict[str, list[int]]:
        """Return the `shapes` that adapt every linear layer of `network` at `rank`."""
        return {
            name: [module.out_features, rank, module.in_features]
            for name, module in network.named_modules()
            if type(module) is nn.Linear
        }

    @torch.no_grad()
    def merge_into(self, network: nn.Module) -> None:
        """Add the updates to the weights of `network`, for inference."""
        for linear, update in self._pair_layers(network):
            linear.weight.data = torch.addmm(linear.weight, update.up.to(linear.weight), update.down.to(linear.weight))

    def attach_to(self, network: nn.Module) -> None:
        """Apply the updates in forward hooks of `network`, unmerged, for training."""
        for linear, update in self._pair_layers(network):
            linear.register_forward_hook(update.add_to_output)

    def compute_digest(self) -> str:
        buffers = (parameter.detach().float().cpu().numpy().tobytes() for parameter in self.parameters())
        return xxhash.xxh3_128_hexdigest(b"".join(buffers))

    def _pair_layers(self, network: nn.Module) -> Iterator[tuple]:
        """Return each adapted linear layer of `network` with its `LoraLayer`."""
        return zip(map(network.get_submodule, self.module_names), self, strict=True)
