"""A spaCy component. spaCy loads this module by an entry point, so torch is imported only when it is created."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

from spacy.language import Language
from spacy.parts_of_speech import IDS
from spacy.tokens import Doc, Token
from spacy.util import minibatch

import softtrees
from softtrees.core.tree import NO_FEATURES, Tree
from softtrees.segmentation.boundaries import is_invisible


class SpacyParser:
    """Annotates the existing tokens of a `Doc`, and keeps its sentence boundaries if it has any."""

    def __init__(self, parser: softtrees.SoftTreeParser) -> None:
        self.parser = parser

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            sentences = [tokens for doc in batch for tokens in self._split_sentences(doc) if tokens]
            trees = self.parser.parse([[token.text for token in tokens] for tokens in sentences])
            for tokens, tree in zip(sentences, trees, strict=True):
                _annotate_tokens(tokens, tree)
            for doc in batch:
                _attach_spaces(doc)
            yield from batch

    def _split_sentences(self, doc: Doc) -> list[list[Token]]:
        if doc.has_annotation("SENT_START"):
            return [_select_words(sentence) for sentence in doc.sents]
        segmenter = self.parser.get_segmenter(doc.lang_ if doc.lang_ != "xx" else None, doc.text.split("\n"))
        texts = [text for line in doc.text.split("\n") if line.strip() for text in segmenter.split_sentences(line)]
        tokens = _select_words(doc)
        # A token ends a sentence if both end at the same offset, counted in visible characters.
        sentence_ends = set(accumulate(map(_count_visible_characters, texts)))
        token_ends = accumulate(_count_visible_characters(token.text) for token in tokens)
        boundaries = [index for index, token_end in enumerate(token_ends, 1) if token_end in sentence_ends]
        return [tokens[start:end] for start, end in pairwise([0, *boundaries])]


@Language.factory(
    "softtrees",
    default_config={"model": "english", "device": "auto"},
    assigns=["token.head", "token.dep", "token.pos", "token.morph", "token.lemma", "doc.sents"],
)
def make_component(nlp: Language, name: str, model: str, device: str) -> SpacyParser:
    return SpacyParser(softtrees.SoftTreeParser.from_pretrained(model, device=device))


def _select_words(tokens: Iterable[Token]) -> list[Token]:
    return [token for token in tokens if not is_invisible(token.text)]


def _count_visible_characters(text: str) -> int:
    return sum(not is_invisible(character) for character in text)


def _annotate_tokens(tokens: list[Token], tree: Tree) -> None:
    for token, head, relation, tag, feats, lemma in zip(
        tokens, tree.heads, tree.relations, tree.upos, tree.feats, tree.lemmas, strict=True
    ):
        token.dep_ = str(relation) if head else "ROOT"
        token.pos_ = tag if tag in IDS else "X"
        if feats and feats != NO_FEATURES:
            token.set_morph(feats)
        if lemma:
            token.lemma_ = lemma
    for token, head in zip(tokens, tree.heads, strict=True):  # Only a root that has its label starts a sentence.
        token.head = tokens[head - 1] if head else token


def _attach_spaces(doc: Doc) -> None:
    """Attach each token of whitespace or byte order marks to the preceding word, or else to the first word."""
    words = _select_words(doc)
    head = words[0] if words else None
    for token in doc:
        if not is_invisible(token.text):
            head = token
        elif head is not None:
            token.dep_, token.pos_, token.head = "dep", "SPACE", head
