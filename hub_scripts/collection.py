"""Project English into many languages, and publish them as the configs of one repo.

python -m hub_scripts.collection tr de hi --push OWNER/NAME [--bitext DIRECTORY]
"""

import argparse
from pathlib import Path

import softtrees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("languages", nargs="+")
    parser.add_argument("--bitext", type=Path, help="a directory of line-aligned LANG.txt[.gz] (default: WikiMatrix)")
    parser.add_argument("--parser")
    parser.add_argument("--license")
    parser.add_argument("--out", type=Path, default=Path("runs", "collection"))
    parser.add_argument("--push", metavar="REPO", default=False)
    parser.add_argument("--public", action="store_true")
    options = parser.parse_args()
    shared_options = {name: getattr(options, name) for name in ("parser", "license", "push", "public")}
    for lang in options.languages:
        files = [min(options.bitext.glob(f"{side}.txt*")) for side in ("en", lang)] if options.bitext else ()
        print(softtrees.project(src="en", tgt=lang, bitext=files, out=options.out / lang, **shared_options))


if __name__ == "__main__":
    main()
