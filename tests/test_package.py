import subprocess
import sys

import napari_spi as spi


def test_the_public_names_and_the_help_load_neither_torch_nor_qt():
    program = """
import sys
import napari_spi as spi
from click.testing import CliRunner
from napari_spi.cli import main
from napari_spi.methods.registry import get_method, method_names
for name in spi.__all__:
    getattr(spi, name)
for name in method_names():
    get_method(name)
for command in main.list_commands(None):
    assert CliRunner().invoke(main, [command, "--help"]).exit_code == 0
print(sorted({"torch", "qtpy", "napari", "dask"} & set(sys.modules)))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.stdout.strip(), result.stderr) == ("[]", "")
    assert {"Patterns", "simulate", "reconstruct", "read", "save"} <= set(spi.__all__)
