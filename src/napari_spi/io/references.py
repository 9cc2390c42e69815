"""The dark and the reference that spectrometers store beside a sample's spectrum."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_spi.data import Readings

_AFTER = r"(?:[\W_]*(?:spectrum|spektrum|data|signal|counts|reference|ref|\d+|[(\[].*))*\W*"
_KINDS = {
    "dark": rf"(?:dark|dunkel|background|bkg){_AFTER}",
    "white": rf"(?:ref|reference|referenz|white){_AFTER}",
    "raw": r"(?:raw|sample|scope)(?: (?:data|spectrum|counts))?\W*(?:[(\[].*)?",
    "derived": r".*(?:processed(?!.*counts)|corrected|transmi|absorb|reflect|irradiance|%).*",
}


def _kind(name: str) -> str:
    return next((kind for kind, form in _KINDS.items() if re.fullmatch(form, name.lower())), "")


def spectrum_roles(names: Sequence[str]) -> list[str]:
    """Return "signal", "dark", "white" or "skip" for spectra with these names.

    Raw counts go before what was derived from them. If there are only derived spectra, the dark
    and the white have been applied already.
    """
    kinds = [_kind(name) if name else "" for name in names]
    present = set(kinds)
    if not present - {"dark", "white"}:  # a file of references, to be given as such
        return ["dark" if kind == "dark" and "white" in present else "signal" for kind in kinds]
    if not present & {"raw", "dark", "white"}:
        return ["signal"] * len(kinds)
    if not present & {"raw", ""}:
        return ["signal" if kind == "derived" else "skip" for kind in kinds]
    alone = kinds.count("raw") == 1 and present - {"raw", ""}
    roles = {"raw": "signal", "derived": "skip", "": "skip" if alone else "signal"}
    return [roles.get(kind, kind) for kind in kinds]


def with_references(readings: Readings, roles: Sequence[str]) -> Readings:
    """Take the rows that are no exposures out of `readings`, and keep the dark and the white.

    A spectrometer stores zeros for one that was never taken.
    """
    if set(roles) <= {"signal"}:
        return readings
    rows = {role: readings.data[np.equal(roles, role)] for role in ("signal", "dark", "white")}
    dark, white = (
        rows[role].mean(axis=0) if rows[role].any() else None for role in ("dark", "white")
    )
    lit = white is not None and (white > (0 if dark is None else dark)).any()
    return replace(readings, data=rows["signal"], dark=dark, white=white if lit else None)
