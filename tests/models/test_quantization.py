import pytest
import torch
from transformers import AutoConfig, AutoModel

from softtrees import SoftTreeParser
from softtrees.models import quantization
from softtrees.models.encoder import Encoder, SubwordTokenizer, load_transformer
from softtrees.models.quantization import Int8Linear, MemoryMappedEmbedding, select_linear_kernel
from softtrees.utils.devices import ComputeConfig
from tests.support import tiny

SHAPE = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
SENTENCES = [tree.words for tree in tiny.generate_trees(12)]
INT8 = ComputeConfig.select("cpu", "int8")
needs_int8 = pytest.mark.skipif(not INT8.int8, reason="int8 needs an x86 processor")


def compute_relative_errors(encoder, family, settings, compute_config):
    """Return each sentence's relative error between the frozen encoder's states and the original network's."""
    tokenizer = SubwordTokenizer.from_directory(encoder)
    torch.manual_seed(0)
    vocab_size = tokenizer.tokenizer.get_vocab_size()
    config = AutoConfig.for_model(family, initializer_range=0.2, vocab_size=vocab_size, **SHAPE, **settings)
    network = AutoModel.from_config(config).eval()
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if name.endswith("bias"):
                parameter.normal_(std=0.2)
        expected = Encoder(network, tokenizer, (1, 2), torch.float32)(SENTENCES)
        actual = quantization.build_frozen_encoder(network, tokenizer, (1, 2), compute_config)(SENTENCES)
    return [
        (encoding.states - reference.states).norm() / reference.states.norm()
        for encoding, reference in zip(actual, expected, strict=True)
    ]


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("bf16", 0.05), ("int8", 0.05)])
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("xlm-roberta", {}),
        ("bert", {}),
        ("bert", {"hidden_act": "relu"}),
        ("distilbert", {"hidden_dim": 48}),
        ("deberta-v2", {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}),
        ("modernbert", {"pad_token_id": 0}),
    ],
)
def test_build_frozen_encoder_each_family_matches_the_original_network(encoder, family, settings, precision, tolerance):
    assert max(compute_relative_errors(encoder, family, settings, ComputeConfig.select("cpu", precision))) < tolerance


def test_memory_mapped_embedding_on_cpu_gives_the_same_states(encoder):
    actual = quantization.FrozenEncoderCache().load(str(encoder), None, (1,), ComputeConfig.select("cpu", "fp32"))
    assert isinstance(actual.network.get_input_embeddings(), MemoryMappedEmbedding)
    expected = Encoder(load_transformer(encoder, 1), actual.tokenizer, (1,), torch.float32)
    for encoding, reference in zip(actual(SENTENCES), expected(SENTENCES), strict=True):
        torch.testing.assert_close(encoding.states, reference.states)


def test_unpadded_forward_bf16_with_plain_kernel_is_within_tolerance(encoder, monkeypatch):
    def build_plain_linear(weight, bias, _calibration_inputs, gelu):
        activation = torch.nn.functional.gelu if gelu else torch.clone
        return lambda inputs: activation(torch.nn.functional.linear(inputs, weight, bias))

    monkeypatch.setattr(quantization, "select_linear_kernel", lambda _: build_plain_linear)
    assert max(compute_relative_errors(encoder, "bert", {}, ComputeConfig.select("cpu", "bf16"))) < 0.05


@needs_int8
def test_int8_linear_outlier_dimension_keeps_the_other_dimensions():
    torch.manual_seed(0)
    weight, bias, inputs = torch.randn(64, 64), torch.randn(64), torch.randn(200, 64)
    weight[:, 0] /= 100
    inputs[:, 0] = 1000 + 30 * inputs[:, 0]
    expected = inputs @ weight.T + bias
    assert (Int8Linear(weight, bias, inputs[:50], False)(inputs) - expected).std() < 0.03 * expected.std(0).mean()


@needs_int8
def test_int8_linear_maximal_values_do_not_overflow():
    weight, inputs = torch.ones(64, 64), torch.ones(3, 64)
    inputs[0, 0], inputs[1] = -1, 0
    actual = Int8Linear(weight, torch.zeros(64), torch.zeros(2, 64), False)(inputs)
    torch.testing.assert_close(actual, inputs @ weight.T, atol=1e-3, rtol=0)


@needs_int8
def test_encoder_int8_states_do_not_depend_on_the_batch(model):
    assert select_linear_kernel(INT8) is Int8Linear
    encoder = SoftTreeParser.from_pretrained(model, device="cpu", precision="int8").encoder
    for words, batched_encoding in zip(SENTENCES, encoder(SENTENCES), strict=True):
        assert torch.equal(encoder([words])[0].states, batched_encoding.states)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_parser_without_private_operators_uses_plain_layers(model, parser, monkeypatch, precision):
    expected = parser.parse("the dog reads a book.")

    def raise_attribute_error(*_):
        raise AttributeError

    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", raise_attribute_error, raising=False)
    monkeypatch.setattr(torch.ops.onednn, "qlinear_pointwise", raise_attribute_error, raising=False)
    actual = SoftTreeParser.from_pretrained(model, precision=precision).parse("the dog reads a book.")
    assert actual[0].heads == expected[0].heads
