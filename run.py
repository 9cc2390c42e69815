"""Sets up napari-spi in .venv, then runs it. It needs only Python.

python run.py demo     open the demo; any other napari-spi command works as well
python run.py napari   open napari with the plugin
python run.py test     run the linters and the tests; further arguments go to pytest
"""

import ctypes.util
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")

# What Qt and OpenGL need on Linux: each library, and the Debian or Ubuntu package that holds it.
LIBRARIES = {
    "GL": "libgl1",
    "EGL": "libegl1",
    "GLX_mesa": "libglx-mesa0",
    "dbus-1": "libdbus-1-3",
    "fontconfig": "libfontconfig1",
    "glib-2.0": "libglib2.0-0",
    "xcb-cursor": "libxcb-cursor0",
    "xcb-icccm": "libxcb-icccm4",
    "xcb-image": "libxcb-image0",
    "xcb-keysyms": "libxcb-keysyms1",
    "xcb-randr": "libxcb-randr0",
    "xcb-render-util": "libxcb-render-util0",
    "xcb-shape": "libxcb-shape0",
    "xkbcommon-x11": "libxkbcommon-x11-0",
}
VIRTUAL_DISPLAY = {"xvfb-run": "xvfb", "xauth": "xauth"}


def call(*command, **options):
    if code := subprocess.call([str(part) for part in command], **options):
        sys.exit(code)


def install(extra):
    """Install the package with one extra, unless that is done and nothing has changed."""
    # An editable install needs the package's two links, which a Windows checkout may lack.
    editable = (ROOT / "src" / "napari_spi" / "napari.yaml").is_symlink()
    watched = [ROOT / "pyproject.toml", ROOT / "constraints.txt"]
    if not editable:
        watched += [ROOT / "napari.yaml", *ROOT.glob("src/**/*"), *ROOT.glob("sample_data/*")]
    files = sorted(path for path in watched if path.is_file() and path.suffix != ".pyc")
    state = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    stamp = ENVIRONMENT / f"installed-{extra}"
    if stamp.exists() and stamp.read_text() == state:
        return
    if not shutil.which("pip", path=PROGRAMS):
        venv.create(ENVIRONMENT, with_pip=True)
    target = ["--editable"] * editable + [f".[{extra}]"]
    call(PROGRAMS / "python", "-m", "pip", "install", "-c", "constraints.txt", *target, cwd=ROOT)
    stamp.write_text(state)


def install_linux_packages(programs):
    missing = [package for name, package in LIBRARIES.items() if not ctypes.util.find_library(name)]
    missing += [package for name, package in programs.items() if not shutil.which(name)]
    if not missing:
        return
    print("napari needs these system packages:", *missing, flush=True)
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    if not all(shutil.which(program) for program in [*as_root, "apt-get"]):
        sys.exit("Install them, or their equivalents on this system, and run this again.")
    call(*as_root, "apt-get", "update")
    call(*as_root, "apt-get", "install", "--yes", *missing, "libgl1-mesa-dri", "fonts-dejavu-core")


def test(arguments, on_virtual_display):
    call(PROGRAMS / "ruff", "check", cwd=ROOT)
    call(PROGRAMS / "ruff", "format", "--check", cwd=ROOT)
    call(PROGRAMS / "mypy", cwd=ROOT)
    call(PROGRAMS / "lint-imports", cwd=ROOT)
    display = ["xvfb-run", "-a", "-s", "-screen 0 1366x768x24"] * on_virtual_display
    # Two test processes with one thread each are far quicker than threads fighting for the cores.
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    call(*display, PROGRAMS / "pytest", "-n", "2", *arguments, cwd=ROOT, env=one_thread)


def main(command="--help", *arguments):
    if command in ("-h", "--help"):
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036, since any Python may start this file
        sys.exit("napari-spi needs Python 3.11 or newer.")
    linux = sys.platform == "linux"
    headless = linux and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    if command == "test":
        if linux:
            install_linux_packages(VIRTUAL_DISPLAY if headless else {})
        install("test")
        test(arguments, headless)
        return
    if linux and not headless and command in ("demo", "napari"):
        install_linux_packages({})
    install("qt")
    program = [PROGRAMS / "napari"] if command == "napari" else [PROGRAMS / "napari-spi", command]
    call(*program, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
