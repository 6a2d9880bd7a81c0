from deployrt.export.bundle import Bundle as Bundle
from deployrt.export.bundle import export_bundle as export_bundle
from deployrt.export.exporter import Export as Export
from deployrt.export.exporter import export_model as export_model
