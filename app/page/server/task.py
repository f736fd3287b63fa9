"""What every task has at hand: the model, the session's state, and a way to change that."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from prunescope.app.page.server.jobs import Job
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.settings import Query, SideName
from prunescope.app.page.server.state import Pair, SceneOverlay, State
from prunescope.core.selection import Selection
from prunescope.engine import Engine, Execution, Request, check_question
from prunescope.inspector.outputs import overlay_of
from prunescope.studies.comparison import in_precision

Update = Callable[[Callable[[State], State]], State]
"""Applies a change and returns the new state. It raises CancelledError once the job is replaced."""


class Task:
    def __init__(self, host: ModelHost, job: Job, update: Update) -> None:
        self.host, self.job, self.update = host, job, update

    @property
    def shown(self) -> Pair:
        return self.update(lambda state: state).shown

    @cached_property
    def engine(self) -> Engine:
        return self.host.engine(self.shown.settings.model, self.job.monitor())

    def fit_scene(self) -> None:
        """Sample again, if the scene was made before the model could say how many frames fit."""
        old, settings = (shown := self.shown).scene, shown.settings
        if shown.finished or len(old.sample.frames) <= self.engine.model.most_frames:
            return
        given, recipe = old.input, shown.query("a").baseline
        new = replace(old, sample=self.host.sample(settings.model, given.media, recipe, given.mask))

        def fitted(state: State) -> State:
            if state.survey and state.survey.scene is old:
                state = replace(state, survey=replace(state.survey, scene=new))
            return replace(state, shown=Pair(new, settings))

        if new.sample.key != old.sample.key:
            self.update(fitted)

    def request(self, query: Query) -> Request:
        """A query's request, in the shared precision unless its encoder names another."""
        recipe = in_precision(query.recipe, self.host.runtime().precision(query.precision))
        given = self.shown.scene.input
        media = given.media_at(len(query.earlier))
        if not query.earlier:
            return Request(media, query.question, recipe, given.mask)
        check_question(query.question)
        messages = query.conversation(len(media.parts))
        return replace(Request.of(media, messages, recipe), mask=given.mask)

    def overlay(self, query: Query, execution: Execution, *, scrubs: bool = True) -> SceneOverlay:
        request, monitor = self.request(query), self.job.quiet_monitor()
        scrubs = scrubs and not query.recipe.fast  # the preset has a budget of its own
        overlay = overlay_of(self.engine, request, execution, monitor, scrubs=scrubs)
        select = partial(_select, self.host, query.model, request)
        scene = self.shown.scene
        if query.is_resized:
            own = self.host.sample(query.model, request.media, query.recipe, request.mask)
            scene = replace(scene, sample=own)
        return SceneOverlay(scene, query, overlay, select)

    def show(self, name: SideName, **changes: Any) -> None:
        self.update(lambda state: replace(state, shown=state.shown.with_side(name, **changes)))

    def add_to_answer(self, name: SideName, **changes: Any) -> None:
        self.show(name, answer=replace(self.shown.answers()[name], **changes))


def _select(host: ModelHost, model: str, request: Request, percent: float) -> Selection | None:
    """By the model's name, so that an idle session does not keep a replaced one in memory."""
    engine, recipe = host.loaded(model), replace(request.recipe, budget=percent / 100)
    return engine.select_if_encoded(replace(request, recipe=recipe)) if engine else None
