"""Dependency trees as arrays of heads. Node 0 is the root, whose own head is 0."""

import numpy as np


def find_cycle(heads: list[int]) -> list[int]:
    """The nodes of one cycle, or an empty list if every node reaches the root."""
    walk_ids = [-1] + [0] * (len(heads) - 1)
    for start in range(1, len(heads)):
        node, path = start, []
        while not walk_ids[node]:
            walk_ids[node] = start
            path.append(node)
            node = heads[node]
        if walk_ids[node] == start:
            return path[path.index(node) :]
    return []


def decode_tree(scores: np.ndarray) -> list[int]:
    """The best tree in which one node attaches to the root. `scores[dependent, head]` is -inf for a forbidden arc."""
    heads = _find_maximum_arborescence(scores)
    if heads[1:].count(0) == 1:
        return heads
    # No second root arc can make up for this penalty (Stanojević and Cohen 2021).
    scores = scores.astype(np.float64)
    scores[:, 0] -= 1 + len(scores) * np.ptp(scores[np.isfinite(scores)])
    return _find_maximum_arborescence(scores)


def _find_maximum_arborescence(scores: np.ndarray) -> list[int]:
    """Chu-Liu-Edmonds in quadratic time. A cycle is contracted in place, into its first node."""
    scores, nodes = scores.copy(), np.arange(len(scores))
    scores[nodes, nodes] = scores[0] = -np.inf
    heads, contractions = scores.argmax(1), []
    while cycle := find_cycle(heads.tolist()):
        cycle_heads, (first, *others) = heads[cycle], cycle
        incoming, outgoing = scores[cycle] - scores[cycle, cycle_heads][:, None], scores[:, cycle]
        contractions.append((cycle, cycle_heads, incoming.argmax(0), outgoing.argmax(1)))
        scores[first], scores[:, first] = incoming.max(0), outgoing.max(1)
        scores[first, first] = scores[others] = scores[:, others] = -np.inf
        for node in others:
            heads[heads == node] = first
        heads[others], heads[first] = 0, scores[first].argmax()
    for cycle, cycle_heads, entry_indices, exit_indices in reversed(contractions):
        head, is_dependent = heads[cycle[0]], heads == cycle[0]
        heads[is_dependent] = np.array(cycle)[exit_indices[is_dependent]]
        heads[cycle] = cycle_heads
        heads[cycle[entry_indices[head]]] = head
    return heads.tolist()
