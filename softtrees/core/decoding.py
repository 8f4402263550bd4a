"""Decoding the best tree with exactly one root, by Chu and Liu (1965) and Edmonds (1967)."""

from collections.abc import Sequence

import numpy as np

from softtrees.core.labels import ROOT, LabelSet
from softtrees.core.tree import NO_FEATURES, WORD_COLUMNS, Tree, Words, find_cycle

# Scores are log probabilities, clipped from below so that these penalties outweigh any sum of them.
_MIN_SCORE = -100.0
_ROOT_PENALTY = 1e6
_CONFLICT_PENALTY = 1e10


def decode_heads(scores: np.ndarray, fixed_heads: Sequence[int | None] = ()) -> list[int]:
    """Return each word's head in the highest-scoring tree with one root.

    Args:
        scores: Log probabilities, [words, 1 + words]. Column 0 is the root.
        fixed_heads: For each word, the head that it must have, or `None` if it is unconstrained.
    """
    node_count = len(scores) + 1
    graph = np.full((node_count, node_count), -np.inf)
    graph[1:] = np.fmax(scores, _MIN_SCORE)
    for dependent, head in enumerate(fixed_heads, 1):
        if head is not None:
            graph[dependent] -= _CONFLICT_PENALTY * (np.arange(node_count) != head)
    np.fill_diagonal(graph, -np.inf)
    heads = graph[1:].argmax(1).tolist()
    if heads.count(0) <= 1 and find_cycle(heads):
        heads = _find_max_arborescence(graph.copy())
    if heads.count(0) != 1:
        graph[:, 0] -= _ROOT_PENALTY  # A second root now costs more than any tree can gain, which is slower to solve.
        heads = _find_max_arborescence(graph)
    return heads


def _find_max_arborescence(graph: np.ndarray) -> list[int]:
    """Contract the cycles of `graph` ([dependent, head], modified in place), then expand them in reverse order."""
    node_count = len(graph)
    arc_ids = np.arange(node_count * node_count).reshape(node_count, node_count)  # Each entry's original arc.
    representatives = np.arange(node_count)  # The node that each word has been contracted into.
    best_heads = graph.argmax(1)
    contractions = []
    while cycle := find_cycle(best_heads[1:].tolist()):
        members = np.array(cycle)
        supernode = cycle[0]
        nodes = np.arange(node_count)
        contractions.append((cycle, arc_ids[members, best_heads[members]], representatives))

        incoming_scores = graph[members] - graph[members, best_heads[members]][:, None]
        best_incoming = incoming_scores.argmax(0)
        graph[supernode] = incoming_scores[best_incoming, nodes]
        arc_ids[supernode] = arc_ids[members[best_incoming], nodes]

        best_outgoing = members[graph[:, members].argmax(1)]
        graph[:, supernode] = graph[nodes, best_outgoing]
        arc_ids[:, supernode] = arc_ids[nodes, best_outgoing]
        graph[:, members[1:]] = graph[supernode, supernode] = -np.inf

        nodes[members] = supernode
        representatives = nodes[representatives]
        best_heads = nodes[best_heads]
        best_heads[members] = 0
        best_heads[supernode] = graph[supernode].argmax()

    selected_arcs = arc_ids[np.arange(node_count), best_heads]
    for cycle, cycle_arcs, representatives in reversed(contractions):
        incoming_arc = selected_arcs[cycle[0]]
        selected_arcs[cycle] = cycle_arcs
        selected_arcs[representatives[incoming_arc // node_count]] = incoming_arc
    return (selected_arcs[1:] % node_count).tolist()


def build_labeled_tree(
    words: Words, heads: np.ndarray, arc_probs: np.ndarray, relation_probs: np.ndarray, labels: LabelSet
) -> Tree:
    """Return the tree with each arc's most probable relation. The root, and no other word, is labelled `root`.

    Args:
        heads: The decoded heads, [words].
        arc_probs: The probability of each decoded arc, [words].
        relation_probs: P(relation | decoded arc), [words, labels].
    """
    is_root_label = np.arange(len(labels)) == labels.ids[ROOT]
    masked_probs = np.where((heads == 0)[:, None], is_root_label, np.where(is_root_label, -1, relation_probs))
    relations = tuple(labels[index] for index in masked_probs.argmax(1))
    confidence = tuple((arc_probs * masked_probs.max(1)).tolist())
    return Tree(words, tuple(heads.tolist()), relations, confidence=confidence)


def get_constrained_heads(tree: Tree) -> list[int | None]:
    """Return the annotated heads of `tree`, with 0 for a word that has the relation `root` and no head."""
    arcs = zip(tree.heads, tree.relations, strict=True)
    return [0 if head is None and relation == ROOT else head for head, relation in arcs]


def apply_label_constraints(tree: Tree, constraints: Tree) -> Tree:
    """Return `tree` with the tags of `constraints`, and with its relations unless they contradict the decoded root."""
    if constraints == Tree(constraints.words):
        return tree
    arcs = zip(tree.heads, constraints.relations, strict=True)
    relations = [relation if (relation == ROOT) == (head == 0) else None for head, relation in arcs]
    # In a file, `_` also marks a cell that is not annotated.
    feats = [None if value == NO_FEATURES else value for value in constraints.feats]
    return constraints.select_columns(WORD_COLUMNS).with_columns(relations=relations, feats=feats).fill_missing(tree)
