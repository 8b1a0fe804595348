"""Where fetch_data.py puts the public data sets, and where the benchmarks and tests look for them."""

import os
from pathlib import Path

DATA = Path(os.environ.get("TRUEGAUGE_DATA") or Path(__file__).parents[1] / "data").resolve()
