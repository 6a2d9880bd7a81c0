from deployrt.serving import handler as handler
from deployrt.serving import server as server
from deployrt.serving import utils as utils
from deployrt.serving.app import create_app as create_app
from deployrt.serving.connections import http_protocol as http_protocol
from deployrt.serving.limits import ServerLimits as ServerLimits
