"""Deploy a model on Ray Serve, with one copy in each replica.

python examples/ray_serve.py --model picodet_s_trained --replicas 2
curl --data-binary @photo.jpg http://127.0.0.1:8000/
"""

import argparse
import asyncio
import os
import threading
from contextlib import suppress

import ray
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

import deployrt
from deployrt.scaleout import ray_session

MAX_BODY_BYTES = 32 << 20


def keep_replica_on_loopback() -> None:
    """A replica opens a port on every interface, even in a Ray on loopback, with no setting."""
    from ray.serve._private import replica

    add_port = getattr(replica, "add_port_to_grpc_server", None)
    if add_port and ray.util.get_node_ip_address() == "127.0.0.1":
        replica.add_port_to_grpc_server = lambda server, address: add_port(
            server, address.replace("[::]", "127.0.0.1")
        )


class Detect:
    def __init__(self, source: str, option: deployrt.RuntimeOption) -> None:
        keep_replica_on_loopback()
        self.model = deployrt.load(source, option, task="detect")

    async def check_health(self) -> None:
        """Serve replaces a replica in which this fails or hangs."""
        await asyncio.to_thread(self.model.predict, deployrt.utils.get_detection_test_image())

    async def __call__(self, request: Request) -> JSONResponse:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                return JSONResponse({"detail": "The body is too large"}, 413)
        try:
            result = await asyncio.to_thread(self.model.predict, bytes(body))
        except deployrt.InputError as error:
            return JSONResponse({"detail": str(error)}, 400)
        return JSONResponse(
            {"classes": result.class_names, "scores": result.scores, "boxes": result.boxes}
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", required=True, help="a path that every node can read, or a name")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--replicas", type=int, default=1)
    parser.add_argument("--address", help="of a Ray cluster. Default: start one on this machine")
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()

    option = deployrt.RuntimeOption()
    option.set_cpu_thread_num(1)
    if args.device == "gpu":
        option.use_gpu()
    source = os.path.abspath(args.model) if os.path.exists(args.model) else args.model
    deployment = serve.deployment(Detect).options(
        num_replicas=args.replicas,
        ray_actor_options={"num_cpus": 1, "num_gpus": int(args.device == "gpu")},
    )
    with ray_session(args.address):
        serve.start(http_options={"host": "127.0.0.1", "port": args.port})
        serve.run(deployment.bind(source, option), name="deployrt")
        with suppress(KeyboardInterrupt):
            print(f"Serving at http://127.0.0.1:{args.port}/ until Ctrl-C", flush=True)
            threading.Event().wait()
        serve.delete("deployrt")


if __name__ == "__main__":
    main()
