from deployrt.tracking.tracker import Tracker as Tracker
