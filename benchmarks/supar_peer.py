"""SuPar's side of benchmarks.speed, run in SuPar's environment: TRAIN TEXT DIRECTORY.

It trains for one epoch, since without a cache every epoch takes the same time. Each rate is for its best batch size.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"

from supar import BiaffineDependencyParser

BATCH_SIZES = (1000, 5000)

train_path, text_path, directory = sys.argv[1:]
dev_path = Path(directory, "dev.conllu")
dev_path.write_text(
    "\n\n".join(Path(text_path).read_text(encoding="utf-8").split("\n\n")[:2]) + "\n\n", encoding="utf-8"
)
settings = {
    "path": str(Path(directory, "supar", "model")),
    "train": train_path,
    "encoder": "lstm",
    "feat": ["bert"],
    "bert": "FacebookAI/xlm-roberta-base",
    "embed": "",
    "build": True,
    "checkpoint": False,
    "lr": 2e-3,
    "mu": 0.9,
    "nu": 0.9,
    "eps": 1e-12,
    "weight_decay": 0,
    "decay": 0.75,
    "decay_steps": 5000,
}
parser = BiaffineDependencyParser.build(**settings)
parser.save(settings["path"])  # Training ends by loading it, and saves it only if the dev score is above 0.
training_rates: list[float] = []
train_epoch = parser._train


def time_epoch(loader: Any) -> None:
    start = time.perf_counter()
    train_epoch(loader)
    training_rates.append(len(loader.dataset) / (time.perf_counter() - start))


def measure_parsing_rate(batch_size: int) -> float:
    start = time.perf_counter()
    parsed = parser.predict(text_path, batch_size=batch_size, buckets=32, tree=True, proj=False, verbose=False)
    return len(parsed) / (time.perf_counter() - start)


parser._train = time_epoch
for batch_size in BATCH_SIZES:
    parser.train(train_path, str(dev_path), str(dev_path), batch_size=batch_size, epochs=1, verbose=False)
print(json.dumps({"train": max(training_rates), "parse": max(map(measure_parsing_rate, BATCH_SIZES))}))
