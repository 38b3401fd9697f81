"""The random choices that made a query, kept as a tree so that a smaller query can be made from fewer of them.

The choice 0 is always the simplest, and is what a replay takes where the tree has none. So any tree gives a valid query.
"""

import copy
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")


@dataclass
class Node:
    label: str = ""
    draws: list[int] = field(default_factory=list)
    children: list["Node"] = field(default_factory=list)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def weight(self) -> int:
        return sum(1 + sum(draw > 0 for draw in node.draws) for node in self.walk())


class Choices:
    """Draws at random, or replays a tree. Either way `made` records what was drawn."""

    def __init__(self, source: random.Random | Node) -> None:
        self.random = source if isinstance(source, random.Random) else None
        self.replayed = source if isinstance(source, Node) else Node()
        self.made = Node()

    def below(self, count: int) -> int:
        if self.random:
            return self.record(self.random.randrange(count))
        position = len(self.made.draws)
        return self.record(self.replayed.draws[position] % count if position < len(self.replayed.draws) else 0)

    def chance(self, share: float) -> bool:
        return bool(self.record(int(self.random.random() < share)) if self.random else self.below(2))

    def pick(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def record(self, draw: int) -> int:
        self.made.draws.append(draw)
        return draw

    @contextmanager
    def part(self, label: str) -> Iterator[None]:
        """A part of the query. One may take the place of another with the same label."""
        made, replayed = self.made, self.replayed
        position = len(made.children)
        self.made = Node(label)
        self.replayed = replayed.children[position] if position < len(replayed.children) else Node()
        made.children.append(self.made)
        yield
        self.made, self.replayed = made, replayed


def simpler(node: Node) -> Iterator[Node]:
    yield Node(node.label)
    yield from (inner for inner in node.walk() if inner is not node and inner.label == node.label)
    for position, draw in enumerate(node.draws):
        if draw:
            yield Node(node.label, [*node.draws[:position], 0, *node.draws[position + 1 :]], node.children)


def shrink(tree: Node, replay_if_failing: Callable[[Node], Node | None]) -> Node:
    """`replay_if_failing` gives the choices that a replay really made, if its query still fails."""
    has_shrunk = True
    while has_shrunk:
        has_shrunk, position = False, 0
        while position < len(nodes := list(tree.walk())):
            for replacement in simpler(nodes[position]):
                candidate = copy.deepcopy(tree)
                target = list(candidate.walk())[position]
                target.draws, target.children = replacement.draws, replacement.children
                made = replay_if_failing(candidate)
                if made and made.weight() < tree.weight():
                    tree, has_shrunk = made, True
                    break
            else:
                position += 1
    return tree
