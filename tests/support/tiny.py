"""Tiny random models and synthetic treebanks, so that tests need no download."""

import random
import string
from pathlib import Path

import torch
from datasets import Dataset
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import (
    PreTrainedTokenizerFast,
    T5Config,
    T5ForConditionalGeneration,
    XLMRobertaConfig,
    XLMRobertaModel,
)

from softtrees.core.labels import UD_RELATIONS, UD_UPOS
from softtrees.core.sentence import Sentence
from softtrees.core.tree import Tree
from softtrees.data.rows import build_gold_table

SAMPLE_BITEXT = Path(__file__).parents[2] / "sample" / "en-de.tsv"
LEXICON = {
    "DET": ["the", "a"],
    "ADJ": ["old", "small", "green"],
    "NOUN": ["dog", "man", "book", "house", "train"],
    "VERB": ["reads", "found", "sells"],
}


def build_tokenizer():
    words = [word for words in LEXICON.values() for word in words] + SAMPLE_BITEXT.read_text(encoding="utf-8").split()
    word_subwords = sorted({"▁" + word.strip(".,?") for word in words})
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    letters = ["▁", *string.ascii_letters, *string.digits, *string.punctuation, *"äöüÄß"]
    backend = Tokenizer(models.Unigram([(subword, -1.0) for subword in special + letters + word_subwords], unk_id=3))
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    backend.decoder = decoders.Metaspace()
    backend.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)])
    names = ("bos_token", "pad_token", "eos_token", "unk_token", "mask_token")
    return PreTrainedTokenizerFast(tokenizer_object=backend, **dict(zip(names, special, strict=True)))


def save_encoder(directory, size=32, positions=130):
    fast_tokenizer = build_tokenizer()
    torch.manual_seed(0)
    dimensions = {"hidden_size": size, "intermediate_size": size, "num_hidden_layers": 3, "num_attention_heads": 2}
    config = XLMRobertaConfig(
        vocab_size=len(fast_tokenizer), max_position_embeddings=positions, initializer_range=0.1, **dimensions
    )
    XLMRobertaModel(config).save_pretrained(directory)
    fast_tokenizer.save_pretrained(directory)
    return directory


def save_translator(directory):
    """Save a T5 that is overfitted to the sample."""
    fast_tokenizer = build_tokenizer()
    torch.manual_seed(0)
    dimensions = {"d_model": 48, "d_ff": 48, "d_kv": 12, "num_layers": 1, "num_heads": 4, "dropout_rate": 0.0}
    ids = {"pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
    model = T5ForConditionalGeneration(T5Config(vocab_size=len(fast_tokenizer), **dimensions, **ids))
    sources, targets = zip(
        *(line.split("\t") for line in SAMPLE_BITEXT.read_text(encoding="utf-8").splitlines()), strict=True
    )
    inputs = fast_tokenizer(
        [f"translate English to German: {text}" for text in sources], padding=True, return_tensors="pt"
    )
    labels = fast_tokenizer(list(targets), padding=True, return_tensors="pt").input_ids
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(80):
        model(inputs.input_ids, inputs.attention_mask, labels=labels.masked_fill(labels == 1, -100)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(directory)
    fast_tokenizer.save_pretrained(directory)
    return directory


def generate_trees(count, seed=0):
    """Generate trees of sentences like "the old dog reads a book ."."""
    rng = random.Random(seed)
    trees = []
    for _ in range(count):
        subject_tags, object_tags = (["DET", *["ADJ"] * rng.randrange(3), "NOUN"] for _ in range(2))
        tags, verb = [*subject_tags, "VERB", *object_tags], len(subject_tags) + 1
        heads = [*[verb - 1] * (verb - 2), verb, 0, *[len(tags)] * (len(object_tags) - 1), verb, verb]
        noun_relations = iter(["nsubj", "obj"])
        relations = [{"DET": "det", "ADJ": "amod", "VERB": "root"}.get(tag) or next(noun_relations) for tag in tags]
        words = [rng.choice(LEXICON[tag]) for tag in tags]
        trees.append(Tree((*words, "."), tuple(heads), (*relations, "punct"), (*tags, "PUNCT")))
    return trees


def generate_unseen_bitext(count):
    """Generate bitext lines with a verb-final target in an unseen script, and the gold links of each pair."""
    rng = random.Random(0)
    words = {
        word: "".join(rng.choices("ᏣᎳᎩᎦᏬᏂᎯᏍᏗ", k=len(word) + 1))
        for entries in (*LEXICON.values(), ".")
        for word in entries
    }
    lines, links = [], []
    for tree in generate_trees(count):
        order = sorted(range(len(tree.words)), key=lambda word: {"VERB": 1, "PUNCT": 2}.get(tree.upos[word], 0))
        lines.append(f"{' '.join(tree.words)}\t{' '.join(words[tree.words[word]] for word in order)}\n")
        links.append({(word + 1, position) for position, word in enumerate(order, 1)})
    return lines, links


def generate_random_tree(words, rng):
    order = rng.sample(range(1, len(words) + 1), len(words))
    head_by_word = {word: rng.choice(order[:position] or [0]) for position, word in enumerate(order)}
    heads = tuple(head_by_word[word] for word in sorted(head_by_word))
    relations = tuple(rng.choice(UD_RELATIONS[:10]) if head else "root" for head in heads)
    return Tree(tuple(words), heads, relations, tuple(rng.choice(UD_UPOS) for _ in words))


def format_conllu(trees):
    numbered = enumerate(trees, 1)
    return "".join(
        str(Sentence.from_tree(tree, sent_id=str(number), text=" ".join(tree.words))) for number, tree in numbered
    )


def build_dataset(trees):
    """Build a training dataset of gold `trees`."""
    return Dataset(build_gold_table(trees))
