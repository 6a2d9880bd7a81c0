import gzip
import io
import random
import stat
import tarfile
import zipfile

import pytest
from support.file_server import tar_of, tree

import deployrt
from deployrt import DownloadError
from deployrt.hub import archive

FILES = {"model/a.txt": b"a", "model/deep/图.bin": random.Random(0).randbytes(30_000)}


def zip_of(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, content in files.items():
            zipped.writestr(name, content)
    return buffer.getvalue()


def header(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


@pytest.fixture
def unpack(server, tmp_path):
    def serve_and_unpack(content, name="model.tgz"):
        server.files[name] = content
        assert deployrt.download_and_decompress(f"{server.url}/{name}", tmp_path / "in") is None
        found = tree(tmp_path / "in")
        assert found.pop(name) == content
        return found

    return serve_and_unpack


@pytest.fixture
def refused(unpack, server, tmp_path):
    def check(content, reason):
        with pytest.raises(DownloadError, match=reason) as caught:
            unpack(content)
        assert server.url in str(caught.value)
        assert tree(tmp_path) == {}

    return check


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.tgz", tar_of(FILES)),
        ("m.tar", tar_of(FILES, "w")),
        ("m.tar.xz", tar_of(FILES, "w:xz")),
        ("m.tar.bz2", tar_of(FILES, "w:bz2")),
        ("m.ZIP", zip_of(FILES)),
        ("windows.zip", zip_of({name.replace("/", "\\"): data for name, data in FILES.items()})),
        ("mac.tgz", tar_of({**FILES, "model/._a.txt": b"x", "__MACOSX/model/a.txt": b"x"})),
        ("dotted.tgz", tar_of({f"./{name}": data for name, data in FILES.items()})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_formats(unpack, name, content):
    assert unpack(content, name) == FILES


def test_other_files_are_only_downloaded(unpack):
    assert unpack(b"photo", "a.tar.jpg") == {}


def test_the_users_files_are_kept(unpack, tmp_path, caplog):
    mine = {"model/a.txt": b"edited", "model/notes": b"notes", "tmp/work": b"work"}
    for name, content in mine.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(content)
    assert unpack(tar_of(FILES)) == FILES | mine
    assert [record.args[0].name for record in caplog.records if "Kept" in record.msg] == ["a.txt"]


def test_nothing_is_written_through_the_users_link(unpack, tmp_path):
    for name in ("in", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "in" / "model").symlink_to(tmp_path / "elsewhere")
    unpack(tar_of(FILES))
    assert tree(tmp_path / "elsewhere") == {}


@pytest.mark.parametrize("pack", [tar_of, zip_of])
@pytest.mark.parametrize("name", ["../../../out", "a/../../out", "..\\out", "C:out", "{root}/out"])
def test_names_cannot_leave_the_folder(refused, tmp_path, pack, name):
    refused(pack({**FILES, name.format(root=tmp_path): b"x"}), "outside its folder")


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_links_and_devices_are_refused(refused, kind):
    refused(tar_of({**FILES, "": header("link", type=kind, linkname="..")}), "link or a device")


def test_a_link_in_a_zip_is_refused(refused):
    link = zipfile.ZipInfo("link")
    link.external_attr = stat.S_IFLNK << 16
    refused(zip_of({link: b".."}), "link or a device")


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(b"<html>Log in</html>", id="web page"),
        pytest.param(b"", id="empty"),
        pytest.param(tar_of(FILES)[:9000], id="cut"),
        pytest.param(tar_of(FILES, "w")[:1024], id="cut between members"),
        pytest.param(flipped(tar_of(FILES), 9000), id="one bit"),
        pytest.param(zip_of(FILES)[:9000], id="cut zip"),
        pytest.param(flipped(zip_of(FILES), 9000), id="one bit of a zip"),
    ],
)
def test_damage_leaves_nothing_behind(refused, content):
    refused(content, "damaged")


@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        ({"size": archive.MAX_UNPACKED_BYTES + 1}, archive.MAX_UNPACKED_BYTES),
        ({"size": 1 << 32, "type": tarfile.GNUTYPE_LONGNAME}, archive.MAX_HEADER_BYTES),
    ],
)
def test_a_declared_size_is_refused_before_any_of_it_is_read(refused, fields, limit):
    content = header("big", **fields).tobuf(tarfile.GNU_FORMAT)
    refused(gzip.compress(content), f"limit of {limit:,}")


@pytest.mark.parametrize("pack", [tar_of, zip_of])
@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MAX_MEMBERS", "MAX_PATH_DEPTH"])
def test_limits(refused, monkeypatch, pack, limit):
    monkeypatch.setattr(archive, limit, 1)
    refused(pack(FILES), "limit of 1")


def test_ctrl_c_leaves_no_half_folder(unpack, tmp_path, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    packed = tar_of(FILES)  # Once, since gzip writes the time into it.
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(archive.shutil, "copyfileobj", interrupt)
        unpack(packed)
    assert list(tree(tmp_path / "in")) == ["model.tgz"]
    assert unpack(packed) == FILES
