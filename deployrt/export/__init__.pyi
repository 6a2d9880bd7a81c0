from deployrt.export.exporter import Export as Export
from deployrt.export.exporter import export_model as export_model
