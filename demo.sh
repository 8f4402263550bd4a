#!/usr/bin/env bash
# Sets up .venv, trains a Faroese parser on the 40 sample pairs, and parses a sentence with it.
set -euo pipefail
cd "$(dirname "$0")"

"python$(cat .python-version)" -m venv .venv
. .venv/bin/activate
pip install -q -c requirements.lock -e .

softtrees transfer --src en --tgt fo --bitext sample/en-fo.csv --out demo
softtrees parse --model demo/model sample/fo.txt
