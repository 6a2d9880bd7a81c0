"""For tracking.py: prints the milliseconds that the ``trackers`` package takes for a frame."""

import sys
import time

import numpy as np
from supervision import Detections
from trackers import ByteTrackTracker

tracker, times = ByteTrackTracker(), []
for rows in np.load(sys.argv[1]):
    found = Detections(rows[:, :4], confidence=rows[:, 4], class_id=np.zeros(len(rows), int))
    start = time.perf_counter()
    tracked = tracker.update(found)
    times.append(time.perf_counter() - start)
assert (tracked.tracker_id >= 0).sum() > len(rows) / 2
print(1000 * np.median(times))
