"""The ways to show a selection. Each applies by what it holds, never by the method's name."""

from prunescope.core.selection import MergeStages, Role
from prunescope.viewers.shapes import groups, heat
from prunescope.viewers.shapes.drawing import Drawing, Subject
from prunescope.viewers.shapes.tokens import tokens_view, with_explained


def views_of(subject: Subject) -> dict[str, str]:
    """The title of each view that applies, by its name."""
    ranking = subject.ranking
    views = [
        ("tokens", "Tokens", True),
        ("glances", "Glances", heat.glances_of(subject)),
        ("merges", "Merge map", Role.MERGED in subject.roles),
        ("encoder", "Encoder merges", subject.pruning.patch_merges),
        ("residuals", "Residual evidence", ranking and ranking.residuals is not None),
        ("scores", "Scores", subject.selection.scores),
        ("drift", "Feature drift", subject.drift),
        ("seen", "What the model saw", True),
    ]
    return {name: title for name, title, applies in views if applies}


def default_view(subject: Subject) -> str:
    if subject.selection.annotation(MergeStages) and Role.MERGED in subject.roles:
        return "merges"
    if heat.glances_of(subject):
        return "glances"
    if subject.ranking or len(subject.selection.kept) < len(subject.roles):
        return "tokens"
    return "encoder" if subject.pruning.patch_merges else "drift" if subject.drift else "tokens"


def draw(subject: Subject, view: str, step: int | None = None) -> Drawing:
    """Draw a view. ``step`` counts its glances, encoder stages, picks, or else stages."""
    if view == "encoder":
        return groups.encoder_view(subject, step)
    if view == "glances":
        return heat.glances_view(subject, step)
    if view == "residuals":
        return heat.residuals_view(subject, step or 0)
    if view in ("scores", "drift"):
        return heat.scores_view(subject) if view == "scores" else heat.drift_view(subject)
    if step is not None and subject.stages:
        subject = subject.after_stage(step)
    if view == "tokens":
        drawing = tokens_view(subject)
        return drawing if step is None else with_explained(subject, drawing, step)
    return groups.merges_view(subject) if view == "merges" else groups.seen_view(subject)
