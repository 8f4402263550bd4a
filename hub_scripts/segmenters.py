"""Train the bundled segmenters, one from each LANG_NAME-ud-train.conllu[.gz] in a directory.

python -m hub_scripts.segmenters DIRECTORY en_ewt-ud-train.conllu --out softtrees/bundled/segmenters
"""

import argparse
from pathlib import Path

from softtrees.io.conllu import read_treebank
from softtrees.io.text import TextFile
from softtrees.segmentation.loading import save_bundled_segmenter
from softtrees.segmentation.segmenters import LearnedSegmenter
from softtrees.segmentation.training import get_gold_tokens, train_segmenter

SPACED_ELISION_LANGUAGES = ("it",)  # The treebank's text has `l' anno` where normal text has `l'anno`.


def find_treebanks(directory: Path, split: str) -> dict[str, Path]:
    """Return the treebank files of `split` in `directory`, by language."""
    return {path.name.partition("_")[0]: path for path in sorted(directory.glob(f"*_*-ud-{split}.conllu*"))}


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cli.add_argument("directory", type=Path)
    cli.add_argument("english", type=Path, help="replaces the directory's English treebank")
    cli.add_argument("--out", type=Path, required=True)
    options = cli.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for lang, path in (find_treebanks(options.directory, "train") | {"en": options.english}).items():
        sentences = [get_gold_tokens(sentence) for sentence in read_treebank(TextFile(path))]
        if lang in SPACED_ELISION_LANGUAGES:
            sentences += [
                [token._replace(space_after=False) if token.form[-1] == "'" else token for token in tokens]
                for tokens in sentences
            ]
        save_bundled_segmenter(train_segmenter(LearnedSegmenter(lang), sentences), options.out)


if __name__ == "__main__":
    main()
