"""The line that says how far a sweep or tuning has got."""

from prunescope.app.page.status import Status
from prunescope.app.page.sweep_runner import Activity
from prunescope.viewers.markup import PAGE

_PAUSED = "paused while a visitor uses the model"


def progress_line(activity: Activity, *, paused: bool) -> str:
    parts, left = [activity.status.text], activity.seconds_left
    if left is not None:
        parts.append(f"{rough_duration(left)} left" if left > -10 else "longer than estimated")
    status = Status(" · ".join(parts + [_PAUSED] * paused), busy=True)
    return PAGE.status(status, activity.share_done)


def rough_duration(seconds: float) -> str:
    """With no more digits than an estimate deserves."""
    if seconds < 10:
        return "a few seconds"
    if seconds < 55:
        return f"about {round(seconds, -1):.0f} seconds"
    if (minutes := round(seconds / 60)) < 90:
        minutes = minutes if minutes < 15 else 5 * round(minutes / 5)
        return f"about {minutes} minute{'s' * (minutes != 1)}"
    hours = seconds / 3600
    return f"about {round(2 * hours) / 2 if hours < 5 else round(hours):g} hours"
