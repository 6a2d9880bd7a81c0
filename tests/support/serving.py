"""Servers on loopback, for tests."""

import base64
import http.client
import ipaddress
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def assert_loopback_only(pid):
    """Check both ends of every socket that a process's descendants hold."""
    import ray  # noqa: F401

    # isort: split
    import psutil  # Ray brings its own.

    hosts = set()
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            ends = (end for one in child.net_connections() for end in (one.laddr, one.raddr))
            hosts |= {end.ip.removeprefix("::ffff:") for end in ends if end}
    assert hosts
    assert all(ipaddress.ip_address(host).is_loopback for host in hosts), hosts


def client_for(url):
    import httpx

    return httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False)


def serving(app, **config):
    """Run an application under real uvicorn, and give a client for it."""
    import uvicorn

    return running(uvicorn.Server(uvicorn.Config(app, log_config=None, **config)))


@contextmanager
def running(server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with client_for(url) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def wait_for_queue(client, length):
    wait_until(lambda: f"deployrt_queue_length {length}.0" in client.get("/metrics").text)


def connect(client, sent=b""):
    """A plain socket to the client's server."""
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), 60)
    connection.sendall(sent)
    return connection


def upload_header(size, path="/predict"):
    return f"POST {path} HTTP/1.1\r\nHost: test\r\nContent-Length: {size}\r\n\r\n".encode()


def status_from(connection):
    answer = http.client.HTTPResponse(connection)
    answer.begin()
    answer.read()
    return answer.status


def payload(data, **parameters):
    """What FastDeploy's clients send."""
    return {"data": {"image": base64.b64encode(data).decode()}, "parameters": parameters}


@contextmanager
def server_process(command, log_path, ready, **options):
    """Run a command until the block ends. Gives the process once it has written ``ready``."""
    with log_path.open("w") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options)
    try:
        wait_until(lambda: ready in log_path.read_text() or process.poll() is not None, 400)
        assert process.poll() is None, log_path.read_text()
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(120)
        finally:
            process.kill()
            process.wait()
