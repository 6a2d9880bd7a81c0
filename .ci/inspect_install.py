"""Checks a wheel and its installed copy. check-wheel runs this in the clean environment."""

import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

HEAVY = {"cuda", "cv2", "onnx", "onnxruntime", "openvino", "paddle", "pycuda", "tensorrt"}
NOT_IN_A_PLAIN_INSTALL = ("cuda", "nvidia", "onnxruntime", "paddle", "pycuda", "tensorrt")
NOT_SHIPPED = (".cpp", ".h", ".so", ".dylib", ".dll")


def check(holds: object, failure: str) -> None:
    if not holds:
        sys.exit(f"check-wheel: {failure}")


def check_contents(checkout: Path, wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        files = (name for name in archive.namelist() if not name.endswith("/"))
        shipped = {name for name in files if ".dist-info/" not in name}
    sources = {
        path.relative_to(checkout).as_posix()
        for path in (checkout / "deployrt").rglob("*")
        if path.is_file() and path.suffix not in NOT_SHIPPED and path.parent.name != "__pycache__"
    }
    check(sources <= shipped, f"the wheel lacks {sorted(sources - shipped)}")
    for suffix in (".cu", ".jpg", "/py.typed"):
        check(any(name.endswith(suffix) for name in shipped), f"the wheel has no *{suffix}")
    built = [Path(name).stem for name in shipped - sources]
    check(built == ["libdeployrt_kernels"], f"expected only the C++ library to be added: {built}")


def check_install() -> None:
    program = "import sys, deployrt; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-I", "-c", program], text=True).split()
    check(not HEAVY.intersection(modules), f"import deployrt loads {HEAVY.intersection(modules)}")

    installed = [one.name.lower() for one in metadata.distributions()]
    unwanted = [name for name in installed if name.startswith(NOT_IN_A_PLAIN_INSTALL)]
    check(not unwanted, f"a plain install brings {unwanted}")

    from deployrt.ops import native

    check(native.__file__.startswith(sys.prefix), f"{native.__file__} is not the installed copy")
    check(native.library(), "the C++ kernels are not in use")


if __name__ == "__main__":
    check_contents(Path(sys.argv[1]), Path(sys.argv[2]))
    check_install()
