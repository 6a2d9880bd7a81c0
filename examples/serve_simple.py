"""FastDeploy's way to serve a model: POST a base64 image to /fd/<name>.

python examples/serve_simple.py --model_dir picodet_s_trained --name picodet
python examples/serve_client.py --url http://127.0.0.1:8000/fd/picodet --image photo.jpg
"""

import argparse

import uvicorn

import deployrt as fd
from deployrt.serving.server import SimpleServer

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--model_dir", required=True)
parser.add_argument("--name", default="detect")
parser.add_argument("--port", type=int, default=8000)
args = parser.parse_args()

app = SimpleServer()
app.register(
    task_name=f"fd/{args.name}",
    model_handler=fd.serving.handler.VisionModelHandler,
    predictor=fd.load(args.model_dir),
)
uvicorn.run(app, host="127.0.0.1", port=args.port, http=fd.serving.http_protocol())
