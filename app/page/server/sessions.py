"""The open sessions. Each belongs to a browser tab's token, and to the user who logged in there."""

import threading
import time
from collections import Counter
from dataclasses import dataclass

from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.session import Session
from prunescope.core import limits

PAUSE_SECONDS = 30  # a tab asks for news far more often while it has work running
CLOSED_SECONDS = 600
SILENT_SECONDS = 24 * 3600  # for a browser that went away without a word
_CHECK_SECONDS = 5

Visitor = tuple[str | None, str]


@dataclass
class _Visit:
    session: Session
    heard: float
    left: bool = False

    @property
    def expiry(self) -> float:
        return self.heard + (CLOSED_SECONDS if self.left else SILENT_SECONDS)


class Sessions:
    def __init__(self, host: ModelHost) -> None:
        self.host = host
        self._lock = threading.Lock()
        self._visits: dict[Visitor, _Visit] = {}
        threading.Thread(target=self._keep_tidying, daemon=True).start()

    def get(self, visitor: Visitor) -> Session:
        """Work that was paused while the visitor was away goes on."""
        with self._lock:
            visit = self._visits.get(visitor)
            if not visit and len(self._visits) >= limits.SESSIONS.value:
                self._visits.pop(self._least_missed()).session.close()
            session = visit.session if visit else Session(self.host, visitor[0])
            self._visits[visitor] = _Visit(session, time.monotonic())
        session.resume()
        return session

    def leave(self, visitor: Visitor) -> None:
        """A tab says this when it closes, and also when it reloads."""
        if visit := self._visits.get(visitor):
            visit.left, visit.heard = True, time.monotonic()
            visit.session.pause()
            visit.session.stop_other()

    def tidy(self, now: float) -> None:
        with self._lock:
            gone = [self._visits.pop(who) for who, v in [*self._visits.items()] if v.expiry <= now]
            silent = [v for v in self._visits.values() if v.heard + PAUSE_SECONDS <= now]
        for visit in silent:
            visit.session.pause()
        if gone:
            while gone:
                gone.pop().session.close()
            self.host.release_memory()

    def _least_missed(self) -> Visitor:
        """A closed tab, or else one of the login with the most, so that none crowds others out."""
        visits, tabs = self._visits, Counter(login for login, _ in self._visits)
        return min(
            visits, key=lambda who: (not visits[who].left, -tabs[who[0]], visits[who].expiry)
        )

    def _keep_tidying(self) -> None:
        while True:
            time.sleep(_CHECK_SECONDS)
            self.tidy(time.monotonic())
