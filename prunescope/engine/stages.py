"""A recipe applied to one prompt. Each stage is computed when it is first needed, and cached."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from torch import Tensor

from prunescope.core.layout import Box, TokenLayout
from prunescope.core.progress import Progress
from prunescope.core.selection import (
    Annotation,
    CloserGlances,
    Glance,
    NeverEncoded,
    Pruning,
    Ranking,
    Selection,
)
from prunescope.engine.cache import (
    BetweenCutsKey,
    BlockChoiceKey,
    PrefillKey,
    PruningId,
    RankingKey,
    SelectionKey,
)
from prunescope.engine.context import Context
from prunescope.engine.glances import Glimpse, Window, glance_at, glance_within, shares_of
from prunescope.engine.hooks import PromptState
from prunescope.engine.model import TrainedScorer
from prunescope.engine.prompt import Paused, Prefilled, Prompt
from prunescope.engine.signals import SignalSource
from prunescope.engine.vision import Vision
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.contract import (
    checked_cuts,
    checked_fixed_count,
    checked_ranking,
    checked_selection,
)
from prunescope.methods.framework.recipe import ResolvedRecipe
from prunescope.methods.framework.selection import (
    compose_cuts,
    in_source_ids,
    ranking_in_source_ids,
)
from prunescope.methods.framework.signals import Signal, Signals
from prunescope.methods.framework.similarity import redundancy_curve
from prunescope.models.family import Family


@dataclass(frozen=True, eq=False)
class Stages:
    recipe: ResolvedRecipe
    full: Vision
    """The input that is drawn. The prompt's is smaller if the method shrinks it."""
    whole: Prompt
    """Before any method has chosen what is encoded."""
    scorer: Callable[[], TrainedScorer]

    def prefilled(self) -> Prefilled:
        """Run every stage in order, up to the logits of the answer's first token."""
        prompt = self.prompt  # a method may choose what is encoded
        prompt.vision.crops()  # the encoder, with its merges and skips, and the projector
        for cut in range(len(self.cuts)):
            self._before(cut)  # the layers up to this cut
            self.selection_at(cut)  # the method
        return self.context.cached(self.key, self._last_layers)

    @property
    def family(self) -> Family:
        return self.whole.vision.family

    @property
    def context(self) -> Context:
        return self.whole.vision.context

    @property
    def layout(self) -> TokenLayout:
        return self.full.layout

    @property
    def vision(self) -> Vision:
        return self.prompt.vision

    @cached_property
    def prompt(self) -> Prompt:
        """The prompt that the first layer reads. A glance's tile is encoded, chosen or not."""
        if self.window:
            return self.window.prompt
        if not self.regions:
            return self.whole
        kept = self.regions.kept
        return self.whole.only(kept, sorted({*kept, *self._glanced}), self.recipe.positions)

    @cached_property
    def window(self) -> Window | None:
        if not self.recipe.windowed or self.keep == self.present:
            return None
        return Window.placed(self.whole, self.layout, self.recipe, self.keep)

    @cached_property
    def regions(self) -> Selection | None:
        """The choice of a method that cuts before the encoder, if the recipe has one."""
        if (choice := self.recipe.block_choice) is None:
            return None
        method, total = choice.method, len(self.layout)
        if self._regions_asked == total and checked_fixed_count(method, total) is None:
            return Selection.keeping(range(total), total)
        # The glances come first, so that their time is not stored as part of the choice.
        keep = self._regions_asked - self.glanced_only

        def select() -> Selection:
            signals = self._signals_before_the_encoder(method, self.glimpses[1:])
            with self.context.step("select"):
                chosen = checked_selection(method, signals, total, keep)
            return replace(chosen, annotations=(*chosen.annotations, *self._notes(chosen.kept)))

        return self.context.cached(
            BlockChoiceKey(self.whole.key, method, self._regions_asked), select
        )

    @cached_property
    def glimpses(self) -> list[Glimpse]:
        """The glances: at the overview, and then at each region that the method asks for."""
        if self.window:
            return [self.window.glimpse]
        if not (self._glanced and 0 < self._regions_asked < len(self.layout)):
            return []
        found, left = [glance_at(self.whole.vision, self.whole.question)], self._regions_asked
        while box := self._next_glance(found, left):
            found.append(glance_within(self.whole, box))
            left -= len(found[-1].seen.tile)
        return found

    @property
    def glanced_only(self) -> int:
        """How many tokens were encoded for closer glances. The prompt holds none of them."""
        return sum(len(one.seen.tile) for one in self.glimpses[1:])

    @property
    def lacks_a_step(self) -> bool:
        """Whether the method would have taken a further step with a larger budget."""
        if self.window:
            return not self.vision.window
        return bool(self.glimpses and self._next_glance(self.glimpses, len(self.layout)))

    @property
    def is_nested(self) -> bool:
        """Whether `ranking` serves every budget. Steps that depend on the budget rule that out."""
        method = self.recipe.method
        if not (method.nested and method.before_encoder and self._glanced):
            return method.nested and not self.recipe.windowed
        first = glance_at(self.whole.vision, self.whole.question)
        return not self._next_glance([first], len(self.layout))

    @cached_property
    def present(self) -> int:
        """How many tokens the recipe's method chooses among."""
        return len(self.vision.kept_layout if self.recipe.encoder.before else self.layout)

    @property
    def encoded(self) -> int:
        subset = self.vision.subset
        return len(subset.encoded if subset else self.vision.layout) + self.glanced_only

    @cached_property
    def keep(self) -> int:
        asked = self.recipe.asked(len(self.layout), self.family.language.depth, self.present)
        return min(asked, self.present)

    @cached_property
    def cuts(self) -> tuple[int, ...]:
        """The layers before which tokens leave. With every token kept the method is bypassed."""
        elsewhere = self.recipe.shrinks or self.recipe.method.before_encoder
        return () if elsewhere or self.keep == self.present else self._method_cuts

    @property
    def key(self) -> PrefillKey:
        pruning = PruningId(self.recipe.method, self.keep, self.recipe.positions)
        return PrefillKey(self.prompt.key, pruning if self.cuts else None)

    def selection(self) -> Selection:
        """The selection, in the full input's ids. It runs only what the methods need to read."""
        if self.cuts:
            by_cut = [self.selection_at(cut) for cut in range(len(self.cuts))]
            chosen = compose_cuts(by_cut, self.cuts)
            return in_source_ids(chosen, self.regions) if self.regions else chosen
        if self.window:
            key = BlockChoiceKey(self.prompt.key, self.recipe.method, self.keep)
            return self.context.cached(key, self.window.selection)
        if self.recipe.shrinks and self.keep < self.present:
            return self.selection_at(0)
        return self.regions or Selection.keeping(range(self.keep), self.keep)

    def select(self) -> Pruning:
        """What is kept, with no answer. It is shared with the cache, so never change it."""
        return Pruning(self.layout, self.selection(), self.vision.patch_merges())

    def selection_at(self, cut: int) -> Selection:
        """Among the tokens that reach that cut."""
        method, shrinks = self.recipe.method, self.recipe.shrinks
        total = len(self.layout if shrinks else self.state_at(cut).survivors.visual)

        def select() -> Selection:
            self.context.monitor.report(Progress("Selecting"))
            signals = self.signals(method.reads, cut)
            with self.context.step("select"):
                return checked_selection(method, signals, total, self.keep)

        sample = self.full.sample.key if self.full.sample else None
        positions = self.recipe.positions if cut else None
        key = SelectionKey(self.prompt.key, sample, method, self.keep, cut, positions)
        return self.context.cached(key, select)

    def signal(self, name: Signal) -> Tensor:
        """A signal, as the method would get it at its first cut."""
        return self.signals([name])[name]

    def signals(self, names: Iterable[Signal], cut: int = 0) -> Signals:
        layout = self.vision.kept_layout if self.regions else self.layout
        ids = list(range(len(layout)))
        for earlier in range(cut):
            ids = [ids[at] for at in self.selection_at(earlier).kept]
        source = SignalSource(self.prompt, partial(self.state_at, cut), self.scorer)
        return Signals(layout, {name: source.make(name) for name in names}, cut, ids)

    def state_at(self, cut: int) -> PromptState:
        return self._before(cut).state

    def ranking(self) -> Ranking:
        """A nested method's order over all tokens, with its picks' redundancy at every budget."""
        method = self.recipe.method

        def rank_regions() -> Ranking:  # with no tokens yet, there is no redundancy
            signals = self._signals_before_the_encoder(method)
            with self.context.step("select"):
                return replace(
                    checked_ranking(method, signals),
                    annotations=tuple(self._notes([], closer=False)),
                )

        def rank(signals: Signals) -> Ranking:
            with self.context.step("select"):
                ranking = checked_ranking(method, signals)
                curve = redundancy_curve(self.vision.tokens()[ranking.order])
                return replace(ranking, redundancy=curve)

        if method.before_encoder:
            return self.context.cached(RankingKey(self.whole.key, method), rank_regions)
        self.vision.crops()
        ranking = self.context.cached(
            RankingKey(self.prompt.key, method), partial(rank, self.signals(method.reads))
        )
        return ranking_in_source_ids(ranking, self.regions) if self.regions else ranking

    @cached_property
    def _method_cuts(self) -> tuple[int, ...]:
        return checked_cuts(self.recipe.method, self.family.language.depth)

    def _before(self, cut: int) -> Paused:
        layer = self._method_cuts[cut]
        if cut == 0:
            return self.prompt.state_at(layer)
        self.selection_at(cut - 1)  # first, so that its time is not stored as part of the layers'
        return self.context.cached(
            BetweenCutsKey(self.key, cut), lambda: self.prompt.advance(self._after(cut - 1), layer)
        )

    def _after(self, cut: int) -> Paused:
        paused, selection = self._before(cut), self.selection_at(cut)
        with self.context.step("select"):
            return paused.cut(selection, self.recipe.positions)

    def _last_layers(self) -> Prefilled:
        self.context.monitor.report(Progress("Reading the prompt"))
        last = self.family.language.last_cut
        return self.prompt.prefilled(
            self._after(len(self.cuts) - 1) if self.cuts else self.prompt.deepest(last)
        )

    @property
    def _regions_asked(self) -> int:
        choice, total = self.recipe.block_choice, len(self.layout)
        return min(total, choice.asked(total, self.family.language.depth)) if choice else 0

    @property
    def _glanced(self) -> range:
        """The tokens of the overview tile, if the recipe glances at that."""
        if self.recipe.windowed or "overview_attention" not in self.recipe.methods[0].reads:
            return range(0)
        tiles = zip(self.layout.tiles, self.layout.token_ranges, strict=True)
        return next(tokens for tile, tokens in tiles if tile.overview)

    def _next_glance(self, taken: Sequence[Glimpse], keep: int) -> Box | None:
        if not self.full.sample:  # a caller's own inputs have no picture left to crop
            return None
        method = self.recipe.methods[0]
        signals = self._signals_before_the_encoder(method, taken[1:])
        with self.context.step("select"):
            return method.next_glance(signals, keep)

    def _notes(self, kept: list[int], *, closer: bool = True) -> list[Annotation]:
        left = set(range(len(self.layout))).difference(kept, self._glanced)
        notes: list[Annotation] = []
        if self._glanced:
            seen = glance_at(self.whole.vision, self.whole.question).seen
            notes.append(Glance(list(self._glanced), seen.rows[0].tolist(), shares_of([seen])[0]))
        if closer and (later := [one.seen for one in self.glimpses[1:]]):
            notes.append(CloserGlances([seen.tile for seen in later], shares_of(later)))
        return [*notes, NeverEncoded(sorted(left))]

    def _signals_before_the_encoder(
        self, method: Method, closer: Sequence[Glimpse] = ()
    ) -> Signals:
        self.context.monitor.report(Progress("Choosing what to encode"))
        source = SignalSource(self.whole, partial(self.state_at, 0), self.scorer)
        tensors = {name: source.make(name) for name in method.reads}
        return Signals(self.layout, tensors, closer=[one.seen for one in closer])
