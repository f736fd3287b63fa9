"""The browser's ES modules, the data that they are sent, and the colours they share with figures.

The colours come from the Okabe-Ito set and from matplotlib's plasma and viridis ramps, all of which
colour-blind readers can tell apart. Roles differ by shape as well.
"""

import json
from pathlib import Path
from typing import Any

CANVAS_FOLDER = Path(__file__).resolve().parent
PALETTE: dict[str, Any] = json.loads((CANVAS_FOLDER / "palette.json").read_bytes())
