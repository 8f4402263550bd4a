"""Read a saved parser's weights, migrating those of an earlier format."""

from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn

from softtrees.core.labels import LabelSet
from softtrees.hub.parsers import FORMAT_VERSION
from softtrees.models.configuration import SoftTreeConfig
from softtrees.models.layers import ArcScorer, RelationScorer

_MODULES_RENAMED_IN_FORMAT_2 = {"labels": "relations", "upos": "taggers.upos"}


def read_weights(directory: Path, config: SoftTreeConfig) -> dict[str, Tensor]:
    """Return the state dict in the current format, and migrate `config` to that format in place."""
    weights: dict[str, Tensor] = {}
    for path in sorted(directory.glob("model*.safetensors")):
        weights |= load_file(path)
    if config.format_version == 1:
        weights = _migrate_format_1(weights, config)
    config.format_version = FORMAT_VERSION
    return weights


def _migrate_format_1(weights: dict[str, Tensor], config: SoftTreeConfig) -> dict[str, Tensor]:
    """Add zero distance weights, rename modules, and drop `arcs.dependent`, which the softmax over heads cancels."""
    encoder_config = config.encoder_config
    if encoder_config and encoder_config.get("layer_types"):
        encoder_config["layer_types"] = encoder_config["layer_types"][: encoder_config["num_hidden_layers"]]
    scorers = nn.ModuleDict(
        {"arcs": ArcScorer(config.arc_size), "relations": RelationScorer(config.label_size, LabelSet(config.relations))}
    )
    migrated = {name: zeros for name, zeros in scorers.state_dict().items() if ".distance" in name}
    for name, weight in weights.items():
        module, separator, suffix = name.partition(".")
        if not name.startswith("arcs.dependent."):
            migrated[_MODULES_RENAMED_IN_FORMAT_2.get(module, module) + separator + suffix] = weight
    return migrated
