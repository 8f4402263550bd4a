import pytest
import spacy
from spacy import displacy
from spacy.matcher import DependencyMatcher


def test_component_parsed_doc_works_with_matcher_and_displacy(model):
    nlp = spacy.blank("en")
    nlp.add_pipe("softtrees", config={"model": str(model)})
    doc, empty_doc = nlp.pipe(["the old dog reads a book.\n\na man  sells the train.", ""])
    assert [sentence.root.text for sentence in doc.sents] == ["reads", "sells"]
    assert len(empty_doc) == 0
    matcher = DependencyMatcher(nlp.vocab)
    subject = {"LEFT_ID": "verb", "REL_OP": ">", "RIGHT_ID": "subject", "RIGHT_ATTRS": {"DEP": "nsubj"}}
    matcher.add("subjects", [[{"RIGHT_ID": "verb", "RIGHT_ATTRS": {"POS": "VERB"}}, subject]])
    assert [doc[token_indices[1]].text for _, token_indices in matcher(doc)] == ["dog", "man"]
    assert "amod" in displacy.render(doc)


def test_component_existing_sentence_boundaries_are_kept(model):
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer", config={"punct_chars": [";"]})
    nlp.add_pipe("softtrees", config={"model": str(model)})
    assert [sentence.text for sentence in nlp("the dog reads; a man sells").sents] == ["the dog reads;", "a man sells"]


@pytest.mark.parametrize("text", ["\ufeff\nthe dog reads a book.", "a man sells.\n\ufeff\nthe dog reads a book"])
def test_component_line_of_byte_order_mark_parses_every_token(model, text):
    nlp = spacy.blank("en")
    nlp.add_pipe("softtrees", config={"model": str(model)})
    doc = nlp(text)
    assert [token.text for token in doc if not token.dep_] == []
    assert list(doc.sents)[-1].root.text == "reads"
