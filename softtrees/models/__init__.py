"""The parser and its encoder. Importing this package registers the parser with `AutoModel` and `pipeline`."""

from importlib import import_module

from transformers import AutoConfig, AutoModel
from wrapt import register_post_import_hook

from softtrees.models.configuration import SoftTreeConfig
from softtrees.models.modeling import SoftTreeParser

AutoConfig.register(SoftTreeConfig.model_type, SoftTreeConfig)
AutoModel.register(SoftTreeConfig, SoftTreeParser)
# Deferred, so that the commands, which do not use `transformers.pipelines`, do not import it.
register_post_import_hook(lambda _: import_module("softtrees.models.transformers_pipeline"), "transformers.pipelines")
