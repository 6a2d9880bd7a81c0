import hashlib
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.file_server import tree

import deployrt
from deployrt import DownloadError, OptionError
from deployrt.hub import transfer

CONTENT = random.Random(0).randbytes(50_000)


@pytest.fixture
def url(server):
    server.files["weights.bin"] = CONTENT
    return f"{server.url}/weights.bin"


def interrupt(server, url, folder):
    server.faults = [("cut", 20_000), 503, 503, 503]
    with pytest.raises(DownloadError):
        deployrt.download(url, folder)
    assert not (folder / "weights.bin").exists()
    server.requests.clear()


def test_saves_the_file_and_reuses_it(server, url, tmp_path):
    folder = tmp_path / "new" / "模型"
    assert deployrt.download(url, folder) == str(folder / "weights.bin")
    assert deployrt.download(url, folder) == str(folder / "weights.bin")
    assert tree(folder) == {"weights.bin": CONTENT}
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("ending", "rename", "saved"),
    [
        ("a b.bin?token=x/y", None, "a b.bin"),
        ("a%20b.bin", None, "a b.bin"),
        ("a%20b.bin", "other", "other"),
        ("..%2F图.bin", None, "图.bin"),
    ],
)
def test_file_names(server, tmp_path, ending, rename, saved):
    server.files = {"a b.bin": b"x", "../图.bin": b"x"}
    deployrt.download(f"{server.url}/{ending}", tmp_path / "in", rename)
    assert tree(tmp_path) == {f"in/{saved}": b"x"}


def test_refuses_what_is_not_a_web_address_of_a_file(server, tmp_path):
    (tmp_path / "local").write_text("x")
    with pytest.raises(DownloadError, match="not an http or https"):
        deployrt.download((tmp_path / "local").as_uri(), tmp_path / "out")
    with pytest.raises(OptionError, match="rename"):
        deployrt.download(f"{server.url}/", tmp_path)


def test_progress_bar_goes_to_stderr_when_asked(url, tmp_path, capsys):
    deployrt.download(url, tmp_path, "quiet")
    assert capsys.readouterr() == ("", "")
    deployrt.download(url, tmp_path, show_progress=True)
    out, err = capsys.readouterr()
    assert out == "" and "100%" in err


def test_resumes_for_as_long_as_it_gets_further(server, url, tmp_path):
    server.faults = [("cut", 10_000)] * 4
    deployrt.download(url, tmp_path)
    assert tree(tmp_path) == {"weights.bin": CONTENT}
    ranges = [asked for _, asked in server.requests]
    assert ranges == [None, *(f"bytes={n}0000-" for n in (1, 2, 3, 4))]


def test_a_later_run_resumes(server, url, tmp_path):
    interrupt(server, url, tmp_path)
    deployrt.download(url, tmp_path)
    assert server.requests == [("weights.bin", "bytes=20000-")]
    assert tree(tmp_path) == {"weights.bin": CONTENT}


@pytest.mark.parametrize("honours_if_range", [True, False])
@pytest.mark.parametrize("changed", [CONTENT[::-1], b"shorter"], ids=["same size", "shorter"])
def test_a_changed_file_is_never_spliced(server, url, tmp_path, honours_if_range, changed):
    interrupt(server, url, tmp_path)
    server.files["weights.bin"], server.honours_if_range = changed, honours_if_range
    deployrt.download(url, tmp_path)
    assert tree(tmp_path) == {"weights.bin": changed}


@pytest.mark.parametrize("etag", ["weak", None])
def test_does_not_resume_what_it_cannot_recognise(server, url, tmp_path, etag):
    server.etag, server.faults = etag, [("cut", 20_000)]
    deployrt.download(url, tmp_path)
    assert server.requests == [("weights.bin", None)] * 2
    assert tree(tmp_path) == {"weights.bin": CONTENT}


def test_starts_again_where_the_server_has_no_ranges(server, url, tmp_path):
    server.honours_range, server.faults = False, [("cut", 20_000)]
    deployrt.download(url, tmp_path)
    assert tree(tmp_path) == {"weights.bin": CONTENT}


@pytest.mark.parametrize("record", ["", "[]", '{"version": 2, "validator": "x", "total": 50000}'])
def test_starts_again_after_a_damaged_or_newer_record(server, url, tmp_path, record):
    interrupt(server, url, tmp_path)
    (tmp_path / ".weights.bin.part.json").write_text(record)
    deployrt.download(url, tmp_path)
    assert server.requests == [("weights.bin", None)]
    assert tree(tmp_path) == {"weights.bin": CONTENT}


def test_gives_up_on_a_server_that_always_cuts(server, url, tmp_path):
    server.honours_range, server.faults = False, [("cut", 100)] * 50
    with pytest.raises(DownloadError, match="100 of 50000 bytes"):
        deployrt.download(url, tmp_path)
    assert len(server.requests) == 1 + transfer.MAX_FRUITLESS_TRIES


def test_retries_passing_failures_only(server, url, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "TIMEOUT_SECONDS", 1.0)
    server.faults = [503, ("stall", 5)]
    deployrt.download(url, tmp_path)
    assert tree(tmp_path) == {"weights.bin": CONTENT}
    server.requests.clear()
    with pytest.raises(DownloadError, match=f"{server.url}/absent.*404"):
        deployrt.download(f"{server.url}/absent", tmp_path)
    assert len(server.requests) == 1


def test_a_refused_connection_names_the_address(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/file"
        with pytest.raises(DownloadError, match=url):
            deployrt.download(url, tmp_path)
    assert tree(tmp_path) == {}


def test_a_file_is_replaced_only_by_one_with_the_right_checksum(url, tmp_path):
    (tmp_path / "weights.bin").write_bytes(b"mine")
    with pytest.raises(DownloadError, match="checksum"):
        deployrt.download(url, tmp_path, md5sum="0" * 32)
    assert tree(tmp_path) == {"weights.bin": b"mine"}
    deployrt.download(url, tmp_path, md5sum=hashlib.md5(CONTENT).hexdigest().upper())
    assert tree(tmp_path) == {"weights.bin": CONTENT}


def test_size_limit(url, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "MAX_DOWNLOAD_BYTES", 1000)
    with pytest.raises(DownloadError, match="limit of 1,000"):
        deployrt.download(url, tmp_path)
    assert tree(tmp_path) == {}


def test_an_unwritable_folder_is_named(url, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DownloadError, match=r"Cannot write .*file"):
        deployrt.download(url, tmp_path / "file" / "below")


def test_concurrent_callers_share_one_download(server, url, tmp_path):
    server.faults = [("stall", 0.2)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: deployrt.download(url, tmp_path), range(6)))
    assert len(server.requests) == 1
    assert tree(tmp_path) == {"weights.bin": CONTENT}
