"""Repeats the two papers' studies, and judges their claims:  python -m benchmarks.papers FOLDER

Finished rows are kept in FOLDER/gan and FOLDER/apd, as `napari-spi compare --preset` keeps them.
Only those that a table lacks are run. Name tables after the folder to write just those.
"""

from functools import cache, partial
from pathlib import Path

import click
import numpy as np
from skimage import data

from benchmarks.gauges import figure, write_table
from benchmarks.parts import tabulate
from napari_spi.data.pictures import Picture
from napari_spi.workflows.compare.engine import run_cases
from napari_spi.workflows.compare.figures import open_store
from napari_spi.workflows.compare.presets import PRESETS
from napari_spi.workflows.compare.study import Grid, Study, Variant, list_cases
from napari_spi.workflows.train.trainers import Job, get_trainer

ALIKE_DB = 0.25
PAGE = data.page() / 255  # the left half is for training, the right half for testing
GANS = ("gan, published", "gan")
COLOUR_RATES = {0.01: "1 %", 0.05: "5 %"}


class Rows:
    """The scores of one preset, from its folder or else by running its cases."""

    def __init__(self, folder, preset):
        self.folder, self.store = folder / preset, open_store(folder / preset)
        self.grids = {grid.name: grid for grid in PRESETS[preset].grids}
        self.cases = cache(self._cases)

    def _cases(self, name):
        grid = finetuning_grid(self.folder) if name == "finetuning" else self.grids[name]
        return list_cases(Study("", [grid]))

    def scores(self, grid, label, score="psnr", **values):
        """Return the score of each of a variant's cases that has these swept values."""
        cases = [case for case in self.cases(grid) if case.label == label]
        rows = [
            *run_cases([c for c in cases if values.items() <= c.values.items()], store=self.store)
        ]
        for row in rows:
            if row.error:
                raise SystemExit(f"{label} failed on {row.case.scene}, in {grid}: {row.error}")
        return [row.scores[score] for row in rows]

    def mean(self, grid, label, score="psnr", **values):
        return np.mean(self.scores(grid, label, score, **values))

    def curve(self, grid, label):
        """Return the mean PSNR by the grid's first swept value."""
        name, values = next(iter(self.grids[grid].sweep.items()))
        return {value: self.mean(grid, label, **{name: value}) for value in values}

    def seconds(self, grid, label, **values):
        """Return the median, since a first row may include loading or training a network."""
        return np.median(self.scores(grid, label, "cpu_seconds", **values))


def finetuning_grid(folder):
    if not (model := folder.resolve() / "text-model").exists():
        get_trainer("apd").run(Job(output=model, pictures=(Picture(PAGE[:, :192]),)))
    crops = {
        f"page {top},{left}": Picture(PAGE[top : top + 64, left : left + 64])
        for top in (0, 63, 127)
        for left in (200, 280)
    }
    tuned = Variant("apd, fine-tuned", "apd", {"model": str(model)})
    variants = [Variant("tv", "tv"), Variant("apd", "apd"), tuned]
    fixed = {"order": "circular", "rate": 0.25, "data_range": 1}
    return Grid("finetuning", crops, variants, fixed=fixed)


def named(label):
    method, comma, rest = label.partition(",")
    return f"`{method}`{comma}{rest}"


def percent(rate):
    return f"{100 * rate:g} %"


def verdict(holds, values, form=".2f"):
    return f"**{'Yes' if holds else 'No'}**: " + ", ".join(format(one, form) for one in values)


def lead(gains, by=0):
    """Return in which of the named conditions the gain is above `by` dB, and its range."""
    won = [name for name, gain in gains.items() if gain > by]
    word = "Yes" if len(won) == len(gains) else f"Only at {', '.join(won)}" if won else "No"
    ends = dict.fromkeys(f"{end(gains.values()):+.2f}" for end in (min, max))
    return f"**{word}**: {' to '.join(ends)}"


def gan_rates(rows):
    grid = rows.grids["rates"]
    yield "Rate", *map(percent, grid.sweep["rate"])
    for variant in grid.variants:
        mean = partial(rows.mean, "rates", variant.label)
        cells = (f"{mean(rate=r):.2f} ({mean('ssim', rate=r):.2f})" for r in grid.sweep["rate"])
        yield named(variant.label), *cells


def gan_claims(rows):
    def beats(other, label):
        ours, theirs = (rows.curve("rates", one) for one in (label, other))
        return lead({percent(rate): ours[rate] - theirs[rate] for rate in ours})

    def steady(label):
        curve = rows.curve("iterations", label)
        return verdict(curve[450] > max(curve.values()) - ALIKE_DB, curve.values())

    def best_rate(label):
        curve = rows.curve("learning-rates", label)
        return verdict(max(curve, key=curve.get) == 0.001, curve.values())

    def twice_the_time(label):
        ratio = rows.seconds("rates", label) / rows.seconds("rates", "gidc")
        return verdict(round(ratio) == 2, [ratio]) + " times"

    yield "Claim", "As published", "Our default"
    for claim, judge in {
        "It beats total variation": partial(beats, "tv"),
        "It beats GIDC": partial(beats, "gidc"),
        "It is steady over 150, 250 and 450 iterations": steady,
        "Of learning rates from 0.00001 to 0.01, 0.001 is best": best_rate,
        "It takes about twice GIDC's time": twice_the_time,
    }.items():
        yield claim, *map(judge, GANS)
    curve = rows.curve("iterations", "gidc")
    degrades = verdict(curve[450] < curve[250] - ALIKE_DB, curve.values())
    yield "GIDC degrades after 250 iterations", degrades, ""


def gan_default(rows):
    yield "Order", "`haar`", "SNR 20 dB", "`cake-cutting`", "SNR 20 dB"
    columns = [{"order": o, "snr_db": s} for o in ("haar", "cake-cutting") for s in (None, 20)]
    for grid, scenes in (("conditions", ""), ("held-out", ", held out")):
        for variant in rows.grids[grid].variants:
            means = (rows.mean(grid, variant.label, **column) for column in columns)
            yield named(variant.label) + scenes, *(f"{mean:.2f}" for mean in means)


def colour(rows, label, rate):
    """Return the mean PSNR in the cake-cutting order; with Malvar, that of the best Bayer cell."""
    if "Malvar" not in label:
        return rows.mean(f"colour-{100 * rate:g}", label)
    cells = rows.grids["cells"].sweep["bayer"]
    return max(rows.mean("cells", label, rate=rate, bayer=cell) for cell in cells)


def apd_colour(rows):
    yield "Rate", *COLOUR_RATES.values()
    for label in ("gd, Malvar", "tv, Malvar", "pidl", "pidl, fine-tuned", "tv", "apd"):
        yield named(label), *(f"{colour(rows, label, rate):.2f}" for rate in COLOUR_RATES)
    for label in ("tv", "apd"):
        means = rows.curve("colour-order", label).values()
        yield f"{named(label)}, `colour` order", *(f"{mean:.2f}" for mean in means)


def grey(rows):
    """Return the mean PSNR of tv and of apd, by condition."""
    conditions = {
        "cake-cutting": ("orders", {"order": "cake-cutting"}),
        **{f"SNR {snr_db} dB": ("noise", {"snr_db": snr_db}) for snr_db in (30, 20, 10)},
        "Walsh order": ("orders", {"order": "walsh"}),
        "random order": ("orders", {"order": "random"}),
        "random patterns": ("random", {}),
    }
    return {
        name: [rows.mean(grid, label, **values) for label in ("tv", "apd")]
        for name, (grid, values) in conditions.items()
    }


def apd_grey(rows):
    yield "Case", "`tv`", "`apd`"
    for name, means in grey(rows).items():
        yield name[0].upper() + name[1:], *(f"{mean:.2f}" for mean in means)
    yield "Text", *(f"{rows.mean('finetuning', label):.2f}" for label in ("tv", "apd"))


def apd_claims(rows):
    def above(*others):
        gains = {
            name: colour(rows, "apd", rate) - max(colour(rows, other, rate) for other in others)
            for rate, name in COLOUR_RATES.items()
        }
        return lead(gains, by=2)

    def gain(grid, label, other):
        return rows.mean(grid, label) - rows.mean(grid, other)

    yield "Claim", "Here"
    yield "Over 2 dB above `gd` and `tv` with Malvar", above("gd, Malvar", "tv, Malvar")
    yield "Over 2 dB above PIDL, fine-tuned or not", above("pidl", "pidl, fine-tuned")
    ours, theirs = (rows.seconds("colour-1", label) for label in ("apd", "pidl, fine-tuned"))
    quicker = f"{verdict(theirs >= 50 * ours, [figure(theirs / ours)], 's')} times, at 1 %"
    yield "50 times quicker than fine-tuned PIDL", quicker
    short = gain("steps", "apd", "apd, 100 steps from noise")
    yield "30 steps match 100 from noise", verdict(short > -ALIKE_DB, [short], "+.2f")
    gains = {name: apd - tv for name, (tv, apd) in grey(rows).items()}
    noisy = {name: gains.pop(name) for name in [*gains] if "SNR" in name}
    yield "One model beats `tv` with every kind of pattern", lead(gains)
    yield "It stays above `tv` in noise", lead(noisy)
    tuned = gain("finetuning", "apd, fine-tuned", "apd")
    yield "Fine-tuning on one scene helps", verdict(tuned > ALIKE_DB, [tuned], "+.2f")


TABLES = {
    table.__name__.replace("_", "-"): table
    for table in (gan_rates, gan_claims, gan_default, apd_colour, apd_grey, apd_claims)
}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
def main(folder, tables):
    for name in tables or TABLES:
        write_table(name, tabulate(TABLES[name](Rows(folder, preset=name.partition("-")[0]))))


if __name__ == "__main__":
    main()
