"""Sets up napari-spi in .venv, then runs it. It needs only Python, and a network the first time.

python run.py demo      open the demo; any other napari-spi command works as well
python run.py napari    open napari with the plugin
python run.py add ...   add "networks" (PyTorch), or a device's extra such as "dmd" or "scope"
python run.py download  fill the folder "wheels", for a PC with no network; name any extras too
python run.py pip ...   run pip there
python run.py docs      build the manual as a site, in the folder "site"
python run.py test      run the linters and the tests; further arguments go to pytest

On Windows, write `py` if `python` is not found.
"""

import ctypes.util
import hashlib
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
WHEELS = ROOT / "wheels"
WINDOWS = os.name == "nt"
WITH_WINDOW = ("demo", "napari", "acquire", "live", "test-rig")  # a projector is a window too
WITH_NETWORKS = ("gan", "gidc", "apd", "pidl", "cuda", "mps")  # as words in the arguments

if sys.version_info < (3, 11) or sys.maxsize < 2**32:
    sys.exit(f"napari-spi needs a 64-bit Python 3.11 or newer, not {sys.version}.")
installing = SimpleNamespace(**runpy.run_path(str(ROOT / "src/napari_spi/installing.py")))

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


def program(name):
    return ENVIRONMENT / (f"Scripts/{name}.exe" if WINDOWS else f"bin/{name}")


def module(name):
    """Return the command for a module, which unlike its program survives moving this folder."""
    return program("python"), "-P", "-m", name


def call(*command, **options):
    if code := subprocess.call([str(part) for part in command], **options):
        sys.exit(code)


def requirements(*parts):
    """Return what every command needs, and what the "window", "networks" or "test" do."""
    import tomllib  # which an older Python, that is told so above, lacks

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras, wanted = project["optional-dependencies"], project["dependencies"]
    for part, names in (("window", installing.WINDOW), ("networks", installing.NETWORKS)):
        if part not in parts:
            wanted = [line for line in wanted if installing.name_of(line) not in names]
    if unknown := {*parts} - {"window", "networks", *extras}:
        sys.exit(f"There is no {unknown.pop()!r} to add, only networks, {', '.join(extras)}.")
    pending = ["qt"] * ("window" in parts) + [part for part in parts if part in extras]
    while pending:
        for line in extras[pending.pop()]:
            if installing.name_of(line) == project["name"]:
                pending += line.partition("[")[2].rstrip("]").split(",")
            else:
                wanted = [*wanted, line]
    return wanted


def pip(action, *arguments):
    if not program("pip").exists():
        call(sys.executable, "-m", "venv", ENVIRONMENT)
    for line in installing.pip(program("python"), action, [*map(str, arguments)]):
        print(line, flush=True)


def install(*parts):
    """Install the package and what these parts need, unless that is done and up to date."""
    # An editable install needs the package's two links, which a Windows checkout may lack.
    editable = (ROOT / "src" / "napari_spi" / "napari.yaml").is_symlink()
    watched = [ROOT / "pyproject.toml", ROOT / "constraints.txt"]
    if not editable:
        watched += [ROOT / "napari.yaml", *ROOT.glob("src/**/*"), *ROOT.glob("sample_data/*")]
    files = sorted(path for path in watched if path.is_file() and path.suffix != ".pyc")
    state = hashlib.sha256(b"".join([bytes(ROOT), *map(Path.read_bytes, files)])).hexdigest()
    stamp = ENVIRONMENT / "installed"
    old_state, *had = stamp.read_text().split() if stamp.exists() else [""]
    if old_state == state and {*parts} <= {*had}:
        return
    parts = sorted({*parts, *had})
    wanted = requirements(*parts)
    installing.check_paths(ENVIRONMENT / "Lib" / "site-packages", wanted)
    print(f"Setting up {ENVIRONMENT}. The first time, this takes a minute or so.", flush=True)
    stamp.unlink(missing_ok=True)
    pip("install", *wanted)
    pip("install", "--no-deps", "--force-reinstall", *["--editable"] * editable, ROOT)
    stamp.write_text(" ".join([state, *parts]))


def parts_for(command, arguments, headless):
    words = {word for argument in arguments for word in re.split(r"[^\w]+", argument.lower())}
    window = command in WITH_WINDOW and not (command == "demo" and headless)
    networks = command == "train" or not words.isdisjoint(WITH_NETWORKS)
    return ["window"] * window + ["networks"] * networks


def install_linux_packages(programs):
    missing = [package for name, package in LIBRARIES.items() if not ctypes.util.find_library(name)]
    missing += [package for name, package in programs.items() if not shutil.which(name)]
    if not missing:
        return
    print("napari needs these system packages:", *missing, flush=True)
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    if not all(shutil.which(name) for name in [*as_root, "apt-get"]):
        sys.exit("Install them, or their equivalents on this system, and run this again.")
    call(*as_root, "apt-get", "update")
    call(*as_root, "apt-get", "install", "--yes", *missing, "libgl1-mesa-dri", "fonts-dejavu-core")


def test(arguments, on_virtual_display):
    call(*module("ruff"), "check", cwd=ROOT)
    call(*module("ruff"), "format", "--check", cwd=ROOT)
    call(*module("mypy"), cwd=ROOT)
    call(program("lint-imports"), cwd=ROOT)
    display = ["xvfb-run", "-a", "-s", "-screen 0 1366x768x24"] if on_virtual_display else []
    # Two test processes with one thread each are far quicker than threads fighting for the cores.
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    call(*display, *module("pytest"), "-n", "2", *arguments, cwd=ROOT, env=one_thread)


def main(command="--help", *arguments):
    if command in ("-h", "--help"):
        print(__doc__)
        return
    # Ctrl+C reaches the command itself, which must not be killed while it saves a recording.
    signal.signal(signal.SIGINT, lambda *_: None)
    # Through the environment, these also reach an install from inside napari.
    os.environ["PIP_CONSTRAINT"] = (ROOT / "constraints.txt").as_uri()
    if command == "download":
        build = ["hatchling", "editables"]
        wanted = [*requirements("window", "networks", *arguments), *build]
        pip("wheel", "--wheel-dir", staged := WHEELS.with_name("wheels.partial"), *wanted)
        shutil.rmtree(WHEELS, ignore_errors=True)
        staged.rename(WHEELS)
        return
    if WHEELS.is_dir():
        os.environ |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": WHEELS.as_uri()}
    linux = sys.platform == "linux"
    headless = linux and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    if command == "test":
        if linux:
            install_linux_packages(VIRTUAL_DISPLAY if headless else {})
        install("window", "networks", "test", "docs")
        test(arguments, headless)
    elif command == "docs":
        install("docs")
        call(*module("mkdocs"), "build", cwd=ROOT)
        print("Open", (ROOT / "site" / "index.html").as_uri())
    elif command == "add":
        install(*arguments)
    else:
        if linux and not headless and command in ("demo", "napari"):
            install_linux_packages({})
        install(*parts_for(command, arguments, headless))
        start = module("pip") if command == "pip" else (*module("napari_spi"), command)
        call(*start, *arguments)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except installing.InstallError as error:
        sys.exit(str(error))
