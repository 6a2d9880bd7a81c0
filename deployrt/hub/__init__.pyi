from deployrt.hub.files import download as download
from deployrt.hub.files import download_and_decompress as download_and_decompress
from deployrt.hub.models import download_model as download_model
from deployrt.hub.names import get_model_list as get_model_list
from deployrt.hub.sample import sample_photo as sample_photo
