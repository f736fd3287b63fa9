"""Questions grouped by their input, and a balanced draw of them."""

import heapq
import random
from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from prunescope.records.questions import Question


def by_input(questions: Iterable[Question]) -> list[list[Question]]:
    """Copies of one file count as one input, once their content is known."""
    groups: dict[str, list[Question]] = {}
    for question in questions:
        groups.setdefault(_input(question), []).append(question)
    return list(groups.values())


def draw(questions: list[Question], limit: int, seed: int) -> list[Question]:
    """Whole inputs in a seeded order, each taken for the capability that has fewest so far.

    Circular copies and MME pairs are never parted, so the count can miss ``limit`` by a few.
    """
    groups = _kept_together(questions)
    random.Random(seed).shuffle(groups)
    left, counts, drawn = _Left(groups), Counter[str](), list[Question]()
    while len(drawn) < limit and (wanted := left.rarest(counts)) is not None:
        room = limit - len(drawn)
        group = left.take(wanted, room, counts, limit / max(1, len(counts)))
        taken = _cut(sorted(group, key=lambda q: q.capability != wanted), room, least=not drawn)
        drawn += taken
        counts.update(question.capability for question in taken)
        if len(taken) < len(group):
            break
    order = {id(question): at for at, question in enumerate(questions)}
    return sorted(drawn, key=lambda question: (question.line, order[id(question)]))


class _Left:
    """The groups that are not yet drawn, filed so that no step has to look at them all."""

    def __init__(self, groups: list[list[Question]]) -> None:
        self._groups, self._taken = groups, set[int]()
        self._places = defaultdict[str, deque[tuple[int, int]]](deque)
        alike = defaultdict[tuple[int, frozenset[str]], deque[int]](deque)
        for at, group in enumerate(groups):
            alike[len(group), frozenset(question.capability for question in group)].append(at)
            for inner, question in enumerate(group):
                self._places[question.capability].append((at, inner))
        self._offers = defaultdict[str, list[tuple[int, frozenset[str], deque[int]]]](list)
        for (size, names), queue in alike.items():
            for name in names:
                self._offers[name].append((size, names, queue))
        self._heap = sorted((0, places[0], name) for name, places in self._places.items())

    def rarest(self, counts: Counter[str]) -> str | None:
        """The capability with the fewest drawn, and of equals the first that is left."""
        while self._heap:  # an entry's key only grows, so it is mended when it comes to the top
            places = self._places[name := self._heap[0][2]]
            while places and places[0][0] in self._taken:
                places.popleft()
            if not places:
                heapq.heappop(self._heap)
            elif (entry := (counts[name], places[0], name)) == self._heap[0]:
                return name
            else:
                heapq.heapreplace(self._heap, entry)
        return None

    def take(self, wanted: str, room: int, counts: Counter[str], share: float) -> list[Question]:
        """One that fits, and that adds nothing to a capability that has its share already."""
        *_, at, queue = min(
            (size > room, any(counts[n] >= share for n in names if n != wanted), queue[0], queue)
            for size, names, queue in self._offers[wanted]
            if queue
        )
        self._taken.add(queue.popleft())
        return self._groups[at]


def _input(question: Question) -> str:
    stored = "\0".join(one.place.checksum if one.place else one.media for one in question.sources)
    stored += question.pages
    return question.fingerprint or stored or f"no picture {question.id}"


def _kept_together(questions: list[Question]) -> list[list[Question]]:
    """By input, where circular copies all go with the input of the first."""
    groups, inputs = defaultdict[str, list[Question]](list), dict[str, str]()
    for question in questions:
        own = _input(question)
        groups[inputs.setdefault(question.group, own) if question.group else own].append(question)
    return list(groups.values())


def _cut(group: list[Question], room: int, *, least: bool) -> list[Question]:
    """What fits of it. With ``least``, one pair or circle is taken even if it does not."""
    units = defaultdict[object, list[Question]](list)
    for at, question in enumerate(group):
        units[question.group or (question.metric if question.metric == "mme" else at)].append(
            question
        )
    taken: list[Question] = []
    for unit in units.values():
        if len(taken) + len(unit) <= room or (least and not taken):
            taken += unit
    return taken
