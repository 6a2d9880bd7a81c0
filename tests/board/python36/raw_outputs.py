"""Usage: raw_outputs.py BUNDLE CACHE FEEDS.npz OUTPUTS.npz. Runs the network alone, in FP16."""

import logging
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

bundle, cache, feeds, outputs = sys.argv[1:]
logging.basicConfig(level=logging.DEBUG)
sys.path.insert(0, bundle)
from infer import Detector  # noqa: E402

model = Detector(fp16=True, cache_dir=cache)  # Left open: the exit must be clean even so.
with ThreadPoolExecutor(1) as other_thread:
    np.savez(outputs, **other_thread.submit(model._network.run, dict(np.load(feeds))).result())
