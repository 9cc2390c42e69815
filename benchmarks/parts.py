"""The command line of a benchmark whose parts each yield the rows of one table of the manual."""

import warnings

import click

import napari_spi as spi
from benchmarks.gauges import table_head, table_row, write_table


def tabulate(rows):
    """Return the lines of a table whose titles come first, and print each as it is measured."""
    lines = []
    for row in rows:
        lines.append((table_row if lines else table_head)(*map(str, row)))
        print(lines[-1], flush=True)
    return lines


def run_parts(about, *functions):
    """Call those that the arguments name, or else all, with whether to use the tuning scenes."""
    known = {one.__name__: one for one in functions}

    @click.command(help=about)
    @click.argument("parts", nargs=-1, type=click.Choice(list(known)))
    @click.option("--tuning", is_flag=True, help="Use the tuning scenes, and write nothing.")
    def main(parts, tuning):
        with warnings.catch_warnings(action="ignore", category=spi.SpiWarning):
            for part in parts or known:
                lines = tabulate(known[part](tuning))
                if not tuning:
                    write_table(part, lines)

    main()
