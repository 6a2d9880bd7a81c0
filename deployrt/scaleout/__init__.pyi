from deployrt.scaleout.files import predict_files as predict_files
from deployrt.scaleout.session import ray_session as ray_session
