from contextlib import ExitStack

import pytest

from softtrees.commands.review import ReviewArguments, open_review_app

TEXT = "the old dog reads a book .\na man sells the green house .\nthe train found a small dog .\n"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "corrections.conllu"


@pytest.fixture
def start_review(model, write_file, out):
    """A function that starts a review in text order, after stopping the previous one."""
    with ExitStack() as stack:

        def open_review(source=None, **options):
            stack.close()
            defaults = {"model": model, "out": out, "order": "text", "pretokenized": True}
            arguments = ReviewArguments(source or write_file("text.txt", TEXT), **defaults | options)
            return stack.enter_context(open_review_app(arguments))

        yield open_review
