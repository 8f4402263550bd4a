"""Data augmentation that rewrites gold trees in other word orders, in the manner of synthetic treebanks.

A parser that is trained on one word order overfits to it. Each variant samples a small grammar: the head direction of
each relation, and which function words are dropped or fused to their head. No target language is consulted.
"""

import numpy as np

from softtrees.core.labels import UD_RELATIONS
from softtrees.core.tree import Tree

# UD fixes the direction of some of these relations, and the rest rarely change direction.
FIXED_RELATIONS = {"conj", "flat", "fixed", "punct", "cc", "appos", "parataxis", "list", "goeswith", "discourse"}
FIXED_RELATIONS |= {"nsubj", "det", "nummod", "expl"}
FUNCTIONAL_RELATIONS = ("case", "mark", "aux", "cop")
DROP_PROBABILITIES = {"det": 0.5, "expl": 0.5, "nsubj": 0.4, "case": 0.35, "cop": 0.3, "aux": 0.3, "mark": 0.3}
WORD_DROP_PROBABILITY = 0.85  # For each word whose relation the grammar drops.
FUSION_PROBABILITY = 0.7
LATE_SUBJECT_PROBABILITY = 0.1


def generate_variant(tree: Tree, rng: np.random.Generator) -> Tree:
    """Return the fully annotated `tree` as a randomly sampled grammar would order it."""
    words = list(tree.words)
    if words[0].istitle() and words[0] != "I" and tree.upos[0] != "PROPN":
        words[0] = words[0].lower()
    order = _drop_function_words(tree, words, _sample_word_order(tree, rng), rng)
    indices = [word - 1 for word in order]
    if not words[0].startswith(tree.words[0]):  # The first word was lowercased, so the new first word is capitalized.
        first_word = words[indices[0]]
        words[indices[0]] = first_word[0].upper() + first_word[1:]
    new_ids: dict[int | None, int] = {word: new_id for new_id, word in enumerate([0, *order])}
    return Tree(
        tuple(words[index] for index in indices),
        tuple(new_ids.get(tree.heads[index]) for index in indices),
        tuple(tree.relations[index] for index in indices),
        tuple(tree.upos[index] for index in indices),
    )


def _sample_word_order(tree: Tree, rng: np.random.Generator) -> list[int]:
    """Return the word IDs of `tree` in the order of a sampled grammar."""
    head_final_probability = rng.beta(0.5, 0.4)  # Most grammars prefer one direction, and some are mixed.
    precedes_head: dict[str | None, bool] = {label: rng.random() < head_final_probability for label in UD_RELATIONS}
    precedes_head |= dict.fromkeys(FUNCTIONAL_RELATIONS, rng.random() > head_final_probability)
    fixed_relations = FIXED_RELATIONS
    if rng.random() < LATE_SUBJECT_PROBABILITY:
        precedes_head["nsubj"] = False
        fixed_relations = FIXED_RELATIONS - {"nsubj"}
    children: dict[int | None, list[int]] = {head: [] for head in range(len(tree.words) + 1)}
    for word, head in enumerate(tree.heads, 1):
        children[head].append(word)

    def get_sort_key(word: int, head: int) -> tuple[int, int]:
        """Sort words that change sides next to the head, mirrored so that adjacent words stay adjacent."""
        if word == head:
            return 0, word
        relation = tree.relations[word - 1]
        is_before = word < head if relation in fixed_relations else precedes_head[relation]
        direction = -1 if is_before else 1
        return (2 * direction, word) if is_before == (word < head) else (direction, -word)

    def linearize_subtree(head: int) -> list[int]:
        nodes = sorted([*children[head], head], key=lambda word: get_sort_key(word, head))
        return [word for node in nodes for word in ([head] if node == head else linearize_subtree(node))]

    return linearize_subtree(children[0][0])


def _drop_function_words(tree: Tree, words: list[str], order: list[int], rng: np.random.Generator) -> list[int]:
    """Return the word IDs in `order` that remain. Fused words are appended to their head in `words`."""
    dropped_relations = {relation for relation, probability in DROP_PROBABILITIES.items() if rng.random() < probability}
    is_fusional = rng.random() < FUSION_PROBABILITY
    remaining = []
    for word in order:
        relation, head = tree.relations[word - 1], tree.heads[word - 1]
        is_nominal_subject = relation == "nsubj" and tree.upos[word - 1] != "PRON"
        is_droppable = relation in dropped_relations and word not in tree.heads and not is_nominal_subject
        if not (is_droppable and rng.random() < WORD_DROP_PROBABILITY):
            remaining.append(word)
        elif is_fusional and head and relation in FUNCTIONAL_RELATIONS:
            words[head - 1] += " " + words[word - 1].lower()
    return remaining
