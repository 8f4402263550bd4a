import pytest
import torch
from datasets import ClassLabel, Dataset, Features, List, Value, load_dataset
from torch.utils.data import DataLoader
from transformers.utils import ModelOutput

from softtrees import SoftTreeCollator, SoftTreeParser, SoftTreesError
from softtrees.core.tree import Tree
from softtrees.data.rows import TreeTable
from softtrees.models.inputs import decode_words, encode_words
from tests.support import tiny

TREE = Tree(
    ("zu", "dem", "Haus"),
    heads=(3, 3, 0),
    relations=("case", "det", "root"),
    upos=("ADP", "DET", "NOUN"),
    feats=("_", "Case=Dat|Number=Sing", "Case=Dat"),
    lemmas=("zu", "der", "Haus"),
)
UD_ROW = {
    "tokens": ["zum", "zu", "dem", "Haus"],
    "head": ["None", "3", "3", "0"],
    "deprel": ["_", "case", "det", "root"],
    "upos": ["_", "ADP", "DET", "NOUN"],
    "feats": ["None", "None", "{'Case': 'Dat', 'Number': 'Sing'}", "Case=Dat"],
    "lemmas": ["_", "zu", "der", "Haus"],
}


def test_encode_words_any_text_round_trips():
    sentences = [("läuft", "", "\U00010330\0", "\ud800"), ("a b",)]
    assert decode_words(**encode_words(sentences)) == sentences


def test_collator_plain_rows_equal_arrow_rows(parser, dataset):
    rows = load_dataset(str(dataset))["train"]
    collator = SoftTreeCollator(parser)
    torch.testing.assert_close(collator(list(rows)), collator(list(TreeTable.from_rows(rows, "trees"))))


def test_collator_gold_among_projected_rows_keeps_both(parser, dataset):
    rows = [load_dataset(str(dataset))["train"][0], UD_ROW]
    collator = SoftTreeCollator(parser)
    assert collator(rows)["masses"].tolist() == [collator([row])["masses"].item() for row in rows]


def test_forward_manual_training_loop_lowers_loss(model, dataset):
    parser = SoftTreeParser.from_pretrained(model)
    loader = DataLoader(load_dataset(str(dataset))["train"], batch_size=18, collate_fn=SoftTreeCollator(parser))
    optimizer = torch.optim.Adam(parser.parameters(), 3e-3)
    losses = []
    for _ in range(4):
        for batch in loader:
            loss = parser(**{name: tensor.to(parser.device) for name, tensor in batch.items()}).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        losses.append(loss.item())
    assert losses[-1] < losses[0]


def test_forward_batch_returns_logits_that_decode_as_parse(parser):
    words = tiny.generate_trees(1)[0].words
    with torch.no_grad():
        output = parser.eval()(**encode_words([words]))
    assert isinstance(output, ModelOutput)
    assert output.loss is None
    assert output.arc_logits.shape == (1, len(words), len(words) + 1)
    assert output.relation_logits.shape == (*output.arc_logits.shape, len(parser.config.relations))
    assert output.tag_logits["upos"].shape == (1, len(words), len(parser.config.tags["upos"]))
    assert output.scores.decode()[0].heads == parser.parse([words])[0].heads


def test_forward_batch_for_different_relations_raises(model, parser):
    extended = SoftTreeParser.from_pretrained(model)
    extended.add_labels(["subj"], {})
    with pytest.raises(SoftTreesError, match="from this parser"):
        extended(**SoftTreeCollator(parser)([UD_ROW]))


@pytest.mark.parametrize("heads", [["None", "3", "3", "0"], ["_", "3", "3", "0"], [None, 3, 3, 0]])
def test_collator_ud_columns_omits_multiword_range(parser, heads):
    [tree] = SoftTreeCollator(parser).read_trees([UD_ROW | {"head": heads}])
    assert tree.to_argmax_tree() == TREE


def test_collator_ud_class_labels_need_features(parser):
    features = Features(dict.fromkeys(UD_ROW, List(Value("string"))))
    features["upos"] = List(ClassLabel(names=["NOUN", "_", "DET", "ADP"]))
    rows = Dataset.from_list([UD_ROW | {"upos": [1, 3, 2, 0]}], features)
    [tree] = SoftTreeCollator(parser, rows.features).read_trees([rows[0]])
    assert tree.to_argmax_tree() == TREE
    with pytest.raises(SoftTreesError, match="class id 1 in upos"):
        SoftTreeCollator(parser)([rows[0]])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (UD_ROW | {"head": ["_", "_", "2", "0"]}, "is not a tree"),
        (UD_ROW | {"head": ["_", "2", "1", "0"]}, "is not a tree"),
        (UD_ROW | {"head": ["_", "x", "3", "0"]}, "is not a tree"),
        (UD_ROW | {"upos": ["ADP"]}, "upos has 1 values for 4 tokens"),
        ({"text": "zum Haus"}, "the column tokens"),
        (UD_ROW | {"dropped": "blank"}, "has no tree"),
    ],
)
def test_collator_invalid_row_raises(parser, row, message):
    with pytest.raises(SoftTreesError, match=message):
        SoftTreeCollator(parser)([row])
