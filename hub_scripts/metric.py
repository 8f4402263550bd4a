"""Publish the attachment scores as a Space, so that `evaluate.load("OWNER/attachment_scores")` needs no softtrees.

python -m hub_scripts.metric OWNER [--public]
"""

import argparse
from pathlib import Path

from softtrees.evaluation import attachment_scores, scores
from softtrees.hub.upload import HubRepo

CARD = f"""---
title: Attachment scores
sdk: static
license: apache-2.0
tags: [evaluate, metric]
---
# Attachment scores

UAS and LAS of dependency trees, counted as UD's official scorer counts them on identical words.

```text{attachment_scores.USAGE}```
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("owner")
    parser.add_argument("--public", action="store_true")
    options = parser.parse_args()
    files = {path.name: path for path in (Path(attachment_scores.__file__), Path(scores.__file__))}
    destination = HubRepo.from_repo_id(f"{options.owner}/attachment_scores", "space", public=options.public)
    print(destination.push(lambda _: {**files, "README.md": CARD.encode()}))


if __name__ == "__main__":
    main()
