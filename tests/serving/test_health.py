"""A backend that breaks or hangs after the start. The gates inject the faults."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import pytest
from support.serving import payload, serving, wait_for_queue, wait_until
from support.tiny_models import blotches

import deployrt
from deployrt.serving import ServerLimits, replica


@pytest.fixture
def eager_probes(monkeypatch):
    monkeypatch.setattr(replica, "SOUND_SECONDS", 0)
    monkeypatch.setattr(replica, "FAILING_SECONDS", 0)


def server(*gates, **limits):
    models = {"m": [gate.model for gate in gates]}
    return serving(deployrt.serving.create_app(models, ServerLimits(**limits)))


def raising(error):
    def fault(images):
        raise error

    return fault


def health(client):
    return client.get("/health").status_code


@pytest.mark.parametrize(
    ("error", "status"), [(deployrt.BackendError("at /secret"), 503), (MemoryError(), 500)]
)
def test_one_failed_request_shows_and_one_good_request_clears(gates, picture, error, status):
    gate = gates[0]
    gate.opened.set()
    with server(gate) as client:
        gate.fault = raising(error)
        alone = {"Connection": "close"}  # uvicorn drops a connection after a 500.
        assert client.post("/predict", content=picture, headers=alone).status_code == status
        down = client.get("/health")
        assert (down.status_code, "m fails" in down.text) == (503, True)
        assert "secret" not in down.text
        gate.fault = None
        assert client.post("/predict", content=picture).status_code == 200
        assert health(client) == 200


def test_health_follows_the_backend_with_no_requests(gates, eager_probes):
    for gate in gates:
        gate.opened.set()
    with server(*gates) as client:
        assert health(client) == 200
        gates[1].fault = raising(deployrt.BackendError("lost"))
        wait_until(lambda: health(client) == 503)
        gates[1].fault = None
        wait_until(lambda: health(client) == 200)
        assert 'deployrt_batch_size_count{model="m"} 0.0' in client.get("/metrics").text


def test_health_checks_run_no_model_that_has_just_run(gates, monkeypatch):
    monkeypatch.setattr(replica, "SOUND_SECONDS", 1000)
    with server(gates[0]) as client:
        assert [health(client) for _ in range(3)] == [200] * 3
    assert gates[0].batches == []


def test_image_that_breaks_the_backend_leaves_it_healthy(gates):
    def fault(images):
        if images[0].shape[1] == 81:
            raise deployrt.BackendError("out of memory")

    gates[0].opened.set()
    gates[0].fault = fault
    odd = cv2.imencode(".bmp", blotches(width=81))[1].tobytes()
    with server(gates[0]) as client:
        for _ in range(5):
            assert client.post("/predict", content=odd).status_code == 503
            assert health(client) == 200


def test_requests_go_to_the_replica_that_works(gates, picture):
    for gate in gates:
        gate.opened.set()
    gates[0].fault = raising(deployrt.BackendError("lost"))
    with server(*gates) as client:
        statuses = [client.post("/predict", content=picture).status_code for _ in range(6)]
        assert (statuses, health(client)) == ([503] + [200] * 5, 503)


def test_hung_backend_times_out_and_recovers(gates, picture, eager_probes, caplog):
    gate = gates[0]
    # With room for two images, the third waits undecoded.
    limits = {"max_inference_seconds": 1, "max_decoded_pixels": 2 * 48 * 80}
    with server(gate, **limits) as client, ThreadPoolExecutor(3) as pool:
        sent = [pool.submit(client.post, "/predict", content=picture)]
        wait_until(lambda: gate.batches)
        sent += [pool.submit(client.post, "/fd/m", json=payload(picture)) for _ in range(2)]
        assert [one.result().status_code for one in sent] == [503] * 3
        assert client.post("/predict", content=picture).status_code == 503
        assert "m hangs" in client.get("/health").json()["detail"]
        assert "--max-inference-seconds" in caplog.text
        wait_for_queue(client, 0)
        assert len(gate.batches) == 1

        gate.opened.set()
        wait_until(lambda: health(client) == 200)
        wait_until(lambda: client.post("/predict", content=picture).status_code == 200)


def test_hang_is_found_with_no_requests(gates, eager_probes):
    with server(gates[0], max_inference_seconds=0.1) as client:
        wait_until(lambda: health(client) == 503)
