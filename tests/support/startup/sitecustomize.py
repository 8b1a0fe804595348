"""Python runs this in every process that a test starts. Collecting garbage is 40% of their start-up."""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
