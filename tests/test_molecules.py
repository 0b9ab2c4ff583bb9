"""XYZ, SDF and PDB files, and the molecule codec that they lead to."""

import dataclasses
import gzip
import io
import math
import re

import numpy as np
import pytest
import torch
from damage import check_flipped_bits_are_caught, damaged
from helpers import OTHER_MACHINE, prose, round_trip, run
from hypothesis import given
from hypothesis import strategies as st

import bfnzip
from bfnzip.codecs.coder import RangeWriter
from bfnzip.codecs.flows.molecule import chart, codec
from bfnzip.codecs.flows.molecule.channel import Channel
from bfnzip.codecs.flows.molecule.walk import Knowledge, Walk
from bfnzip.codecs.job import Job
from bfnzip.codecs.layers import load_weights
from bfnzip.codecs.model import Model
from bfnzip.codecs.molecules import ATOM, BOND, FRAME, SYMBOLS, Molecules
from bfnzip.codecs.wire import Fields
from bfnzip.compressor import store
from bfnzip.compressor.cutter import Cutter, leaves
from bfnzip.compressor.formats import pdb, sdf, xyz
from bfnzip.compressor.formats.chemistry import columns, skeleton
from bfnzip.compressor.formats.piece import MALFORMED
from bfnzip.compressor.source import Source
from bfnzip.training import molecule_study
from bfnzip.training.coders import Meter
from bfnzip.training.loop import Trainer
from bfnzip.training.molecule_network import nats
from bfnzip.training.molecule_recipes import MOLECULE_FLOW
from bfnzip.training.molecule_series import series

# Chloroethanol.
ELEMENTS = [6, 6, 8, 17, 1, 1, 1, 1, 1]
LINKS = [(0, 1), (1, 2), (0, 3), (0, 4), (0, 5), (1, 6), (1, 7), (2, 8)]
PLACES = np.array(
    [
        [0, 0, 0], [1.52, 0, 0], [2.0, 1.34, 0], [-0.62, -1.68, 0], [-0.38, 0.5, 0.89],
        [-0.38, 0.5, -0.89], [1.9, -0.52, 0.89], [1.9, -0.52, -0.89], [2.96, 1.33, 0],
    ]
)  # fmt: skip
NAMES = [SYMBOLS[element] for element in ELEMENTS]


def poses(count, blur=0.004):
    rng = np.random.default_rng(count)
    return [
        (PLACES + rng.normal(0, blur, (9, 3))) @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
        for _ in range(count)
    ]


def xyz_file(count=6, line="{:2} {:12.4f} {:12.4f} {:12.4f}\n", names=NAMES, after=""):
    frames = (
        f"9\nframe {number}\n"
        + "".join(line.format(name, *place, *np.sin(place)) for name, place in zip(names, pose, strict=True))
        + after
        for number, pose in enumerate(poses(count))
    )
    return "".join(frames).encode()


def v2000(pose):
    atoms = "".join(
        f"{x:10.4f}{y:10.4f}{z:10.4f} {name:3} 0  {3 * (name == 'O')}  0\n"
        for name, (x, y, z) in zip(NAMES, pose, strict=True)
    )
    bonds = "".join(f"{a + 1:3}{b + 1:3}  1  {int(b == 4)}\n" for a, b in LINKS)
    head = "name\n  program\n\n  9  8  0  0  0  0  0  0  0  0999 V2000\n"
    return f"{head}{atoms}{bonds}M  END\n> <id>\n7\n\n$$$$\n"


def v3000(pose):
    lines = ["BEGIN CTAB", "COUNTS 9 8 0 0 0", "BEGIN ATOM"]
    lines += [
        f"{n + 1} {NAMES[n]} {x:.4f} {y:.4f} {z:.4f} 0" + " -\nM  V30 CHG=1" * (n == 2)
        for n, (x, y, z) in enumerate(pose)
    ]
    lines += [
        "END ATOM",
        "BEGIN BOND",
        *(f"{n + 1} 1 {a + 1} {b + 1}" for n, (a, b) in enumerate(LINKS)),
        "END BOND",
        "END CTAB",
    ]
    return (
        "\n\n\n  0  0  0     0  0            999 V3000\n"
        + "".join(f"M  V30 {line}\n" for line in lines)
        + "M  END\n$$$$\n"
    )


def sdf_file(record=v2000, shift=0):
    return "".join(record(pose + shift) for pose in poses(6)).encode()


def pdb_file(shift=0, anisou=False):
    lines = ["HEADER    A TEST\n"]
    for serial, (x, y, z) in enumerate(np.concatenate(poses(6)) + shift):
        residue, atom = divmod(serial, 9)
        name = f"{serial + 1:5}  {NAMES[atom][0]}{atom}  CEL {'AB'[residue // 3]}{residue + 1:4} "
        rest = f"  1.00{95 + x % 9:6.2f}{NAMES[atom].upper():>12}  "
        lines.append(f"HETATM{name}   {x:8.3f}{y:8.3f}{z:8.3f}{rest}\n")
        lines += [f"ANISOU{name} {serial * 37:7}{-serial:7}\n"] * anisou + ["TER\n"] * (serial == 26)
    return "".join([*lines, "END\n"]).encode()


def apart(data):
    """The parts that the compressor makes of `data`, having checked that they join."""
    source = Source(io.BytesIO(data).read)
    cutter, parts = Cutter(source, lambda name: True, lambda part: True), []
    while source.peek(1):
        parts += [leaf.part for leaf in leaves(cutter.cut()[0])]
    return parts


def molecules_in(data):
    return [part for part in apart(data) if isinstance(part, Molecules)]


def size(*parts, threads=1, model=None):
    model, job = model or store.shipped("molecule-flow"), Job(threads=threads)
    data = codec.encode(parts, model, job)
    back = codec.decode(data, [part.shape for part in parts], model, job)
    assert [part.to_bytes() for part in back] == [part.to_bytes() for part in parts]
    return len(data)


def frames_of(places, decimals):
    return series(np.resize(ELEMENTS, len(places[0])), np.zeros(0, BOND), np.array(places), decimals)


FILES = {
    "xyz": xyz_file(),
    "single spaces": xyz_file(line="{} {:.4f} {:.4f} {:.4f}\n"),
    "tabs": xyz_file(line="{}\t{: .4f}\t{: .4f}\t{: .4f}\n"),
    "plus signs": xyz_file(line="{:>2} {:+.4f} {:+.4f} {:+.4f}\n"),
    "columns that touch": re.sub(rb"(\d) +-", rb"\1-", xyz_file()),
    "dropped zeros": re.sub(rb"0+(?=\s)", b"", xyz_file(line="{} {:.4f} {:.4f} {:.4f}\n")),
    "no whole part": re.sub(rb"(?<=[ -])0\.", b".", xyz_file()),
    "exponents": xyz_file(line="{:2} {:15.7E} {:15.7E} {:15.7E}\n"),
    "*^ exponents": xyz_file(line="{} {:.6f} {:.6f} {:.6e}\n").replace(b"e-", b"*^-"),
    "shortest floats": xyz_file(line="{} {} {} {}\n"),
    "lower case": xyz_file().lower(),
    "atomic numbers": xyz_file(names=ELEMENTS),
    "labels": xyz_file(names=[f"{name}{number}" for number, name in enumerate(NAMES)]),
    "extended": xyz_file(line="{:2}" + " {:16.8f}" * 6 + " T\n"),
    "qm9": xyz_file(
        line="{}" + "\t{: .10f}" * 3 + "\t{: .6f}\n", after="161.39\t265.38\t304.9\t382.7\nOCCCl\tOCCCl\n"
    ),
    "wrong counts": xyz_file().replace(b"9\nframe", b"11\nframe"),
    "control bytes": xyz_file().replace(b"frame 3", bytes(range(9))),
    "v2000": sdf_file(),
    "v2000 that touches": sdf_file(shift=[0, -1500, 12000]),
    "v2000 with wrong counts": sdf_file().replace(b"  9  8  0", b" 12  3  0"),
    "v2000 in lower case": sdf_file().replace(b" Cl ", b" cl "),
    "v3000": sdf_file(v3000),
    "pdb": pdb_file(),
    "pdb that touches": pdb_file([-200, 1500, -300]),
    "pdb with anisou": pdb_file(anisou=True),
}
SAVINGS = {
    "as it is": lambda data: data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "no final newline": lambda data: data.rstrip(),
    "trailing spaces": lambda data: data.replace(b"\n", b" \n"),
    "gzip": lambda data: gzip.compress(data, mtime=0),
}


@pytest.mark.parametrize("name", FILES)
def test_every_spelling_gives_the_same_molecules(name):
    for saving in SAVINGS.values() if name in ("xyz", "qm9", "v2000", "v3000", "pdb") else [bytes]:
        (found,) = molecules_in(saving(FILES[name]))
        assert found.atoms["element"].tolist() == 6 * ELEMENTS
        assert found.bonds["ends"].tolist() == 6 * [list(link) for link in LINKS] * name.startswith("v")
        places = (
            found.atoms["position"] / 10.0 ** found.frames["decimals"].repeat(found.frames["atoms"])[:, None]
        )
        assert np.ptp(places - np.concatenate(poses(6)), axis=0).max() < 0.0011


@pytest.mark.parametrize("name", ["xyz", "single spaces", "tabs", "plus signs", "v2000", "v3000"])
def test_a_regular_file_leaves_little_text(name):
    *texts, molecules = apart(FILES[name])
    assert texts[0][0] <= 2  # templates for atoms
    assert not re.search(rb"\d\.\d", b"".join(texts))
    assert name.startswith("v") or not molecules.atoms["mark"].any()


@pytest.mark.parametrize("name", ["xyz", "extended", "qm9", "v2000", "v3000", "pdb with anisou"])
def test_files_come_back_smaller_than_as_text(name):
    found = round_trip(FILES[name])
    assert "molecule" in [coding.codec for coding in found.codings]
    assert found.archive_bytes < len(bfnzip.compress(FILES[name], codec="mix"))


@pytest.mark.parametrize("name", ["xyz", "v2000", "v3000", "pdb"])
@pytest.mark.parametrize("fault", [b"*****", b"NaN", b"\0", b"9" * 40, b"1e99", b"-0.0000", b"\n\n"])
def test_a_bad_line_spoils_no_other(name, fault):
    numbers = list(re.finditer(rb"-?\d\.\d{3,}", FILES[name]))
    for number in (numbers[1], numbers[70]):
        (found,) = molecules_in(FILES[name][: number.start()] + fault + FILES[name][number.end() :])
        assert len(found.atoms) >= 53


@pytest.mark.parametrize(
    "data",
    [
        b"12\n" + prose(5000),
        b"200\nsquares\n" + b"".join(b"%d %d.0 %d %d\n" % (n, n, n * n, n**3) for n in range(200)),
        b"REMARK on the matter\n" + prose(5000),
        b"216\nan ideal crystal\n"
        + b"".join(b"Cu %.6f %.6f %.6f\n" % tuple(2.5 * np.array(n)) for n in np.ndindex(6, 6, 6)),
    ],
    ids=["prose", "table", "remark", "crystal"],
)
def test_other_text_stays_text(data):
    assert apart(data) == [data]


def test_long_files_are_cut_between_records_and_long_frames_anywhere(monkeypatch):
    monkeypatch.setattr(skeleton, "BLOCK_TARGET", 2000)
    for name in ("xyz", "v2000"):
        found = molecules_in(3 * FILES[name])
        assert len(found) > 2
        assert Molecules.joined(found).frames["atoms"].tolist() == 18 * [9]
    monkeypatch.setattr(xyz, "MOST_ATOMS", 4)
    assert Molecules.joined(molecules_in(FILES["atomic numbers"])).frames["atoms"].sum() == 54


@pytest.mark.parametrize(
    ("name", "format"), [("qm9", xyz), ("exponents", xyz), ("v2000", sdf), ("v3000", sdf), ("pdb", pdb)]
)
def test_damaged_files_are_still_split_and_damaged_parts_are_joined_or_refused(name, format):
    rng, data, split, noticed = np.random.default_rng(0), FILES[name], 0, 0
    sound = apart(data)
    for _ in range(20):
        split += bool(molecules_in(damaged(data, rng)))
        parts = list(sound)
        place = rng.integers(3)
        parts[place] = damaged(parts[place], rng)
        try:
            noticed += format.join(parts, len(data)) != data
        except MALFORMED:
            noticed += 1
    assert split > 10 < noticed


@given(
    st.lists(st.integers(-(2**60) + 1, 2**60 - 1) | st.just(0), min_size=1, max_size=40), st.integers(1, 50)
)
def test_any_column_comes_back(values, period):
    assert list(columns.unpack(Fields(columns.pack(values, period)), len(values))) == values


@given(
    st.lists(
        st.from_regex(rb" {1,3}[-+]?(\d{1,12}\.?|\d{0,3}\.\d{1,22})([eD][-+]?\d\d?)?", fullmatch=True),
        min_size=4,
        max_size=4,
    )
)
def test_any_spelling_of_a_number_comes_back(numbers):
    for name in ("xyz", "tabs", "dropped zeros"):
        (found,) = molecules_in(FILES[name] + b"1\n\nC" + b"".join(numbers) + b"\n")
        assert len(found.atoms) == 55


@given(st.integers(0, 2**32), st.sampled_from([0, 3, 10**3, 10**6, 10**12, 2**63 - 1]), st.booleans())
def test_any_molecules_come_back(seed, reach, flat):
    rng, parts = np.random.default_rng(seed), []
    for _ in range(rng.integers(1, 4)):
        count, links = rng.choice([1, 2, 12, 280]), rng.choice([0, 1, 30])
        atoms, bonds = np.zeros(count, ATOM), np.zeros(links, BOND)
        atoms["element"], atoms["mark"] = (
            rng.integers(rng.choice([9, 256]), size=count),
            rng.integers(rng.choice([1, 2**16]), size=count),
        )
        atoms["position"] = rng.integers(-reach - 1, reach, (count, 3), endpoint=True) * [1, not flat, 1]
        bonds["ends"], bonds["order"] = rng.integers(count, size=(links, 2)), rng.integers(256, size=links)
        bonds["mark"] = rng.integers(2**16, size=links)
        frame = Molecules(np.array([(count, links, rng.integers(18))], FRAME), atoms, bonds)
        parts.append(Molecules.joined([frame] * rng.integers(1, 3)))
    size(*parts)


def test_geometry_saves_the_high_digits():
    assert 8 * size(frames_of(poses(40), 4)) / 360 < 32  # a position in a 6 Å cube takes 48 bits


def test_digits_that_hold_nothing_cost_nothing():
    short = np.round(poses(40), 3)
    plain, singles = size(frames_of(short, 3)), np.float32(poses(40)).astype(float)
    assert size(frames_of(short, 8)) < plain + 20
    assert size(frames_of(np.float32(short + 30).astype(float), 7)) < plain + 40
    assert size(frames_of(singles, 16)) < size(frames_of(poses(40), 9))
    drawn = [PLACES[:4] * [1, 1, 0] + shift for shift in short[:, 0] * [99, 99, 0]]
    assert size(frames_of(drawn, 4)) < size(frames_of(np.add(drawn, short[:, :1]), 4)) - 40


def test_earlier_frames_help():
    time, rng = np.arange(60)[:, None, None], np.random.default_rng(0)
    smooth = PLACES + 1 + 0.1 * np.sin(time / 20 + 9 * rng.random((9, 3)))
    assert size(frames_of(smooth, 5)) < 0.5 * size(frames_of(rng.permutation(smooth), 5))
    assert size(frames_of([PLACES + 1] * 60, 5)) < 2 * size(frames_of([PLACES + 1], 5))


def test_streams_do_not_depend_on_threads(monkeypatch):
    monkeypatch.setattr(codec, "STREAM_ATOMS", 50)
    monkeypatch.setattr(codec, "STREAM_FRAMES", 2)
    parts, model = [frames_of(poses(17), 4), *molecules_in(FILES["v2000"])], store.shipped("molecule-flow")
    assert len(codec.write(parts, model, Job(), RangeWriter)) == 4
    assert codec.encode(parts, model, Job(threads=3)) == codec.encode(parts, model, Job())
    size(*parts, threads=3)


def test_an_interrupt_passes_through_the_kernels():
    def interrupt(fraction):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        codec.encode([frames_of(poses(80), 4)], store.shipped("molecule-flow"), Job(progress=interrupt))


def test_a_stream_of_noise_or_one_that_claims_too_much_is_refused():
    rng, model, (part,) = (
        np.random.default_rng(0),
        store.shipped("molecule-flow"),
        molecules_in(FILES["v2000"]),
    )
    for _ in range(30):
        with pytest.raises(bfnzip.ArchiveError):
            codec.decode(bytes([0, 100]) + rng.bytes(200), [part.shape], model, Job())
    with pytest.raises(bfnzip.ArchiveError, match="impossible size"):
        codec.decode(codec.encode([part], model, Job()), [part.shape._replace(atoms=10**6)], model, Job())


@pytest.mark.parametrize("name", ["choices", "heads.weight"])
@pytest.mark.parametrize("spoil", [lambda weight: weight[1:], lambda weight: weight * np.nan])
def test_an_unsound_model_is_refused(name, spoil):
    good = store.shipped("molecule-flow")
    bad = Model.create("bad", "molecule", good.config, good.weights | {name: spoil(good.weights[name])}, {})
    with pytest.raises(bfnzip.ModelError):
        size(frames_of(poses(1), 4), model=bad)


@given(st.floats(-math.pi, math.pi))
def test_trigonometry_is_accurate(angle):
    assert chart.cosine_and_sine(2 * angle) == pytest.approx(
        (math.cos(2 * angle), math.sin(2 * angle)), abs=1e-10
    )
    assert chart.arctangent(3 * math.sin(angle), 3 * math.cos(angle)) == pytest.approx(angle, abs=1e-10)


def test_coded_bits_are_the_likelihood_that_training_sees():
    model, part = store.shipped("molecule-flow"), frames_of(poses(20, 0.02), 5)
    (figure,) = molecule_study.evaluate(model, [part], Job(), 1, 0)
    assert size(part) == pytest.approx(figure.nats * 180 / math.log(256), abs=12)
    walk = Walk(channel := Channel(meter := Meter()), Knowledge.of(model), part)
    walk.code_graphs()
    lessons = walk.code_positions(teaching=True)
    channel.flush()
    inputs, hints, *targets = (torch.from_numpy(lessons[name].copy()) for name in lessons.dtype.names)
    cells = (
        nats(load_weights(MOLECULE_FLOW.network(), model.weights, "cpu")(inputs, hints), *targets)
        .sum()
        .item()
    )
    assert cells + meter.nats + len(channel.raw) * math.log(256) == pytest.approx(figure.nats * 180, rel=0.02)


def test_the_recipe_learns():
    assert MOLECULE_FLOW.config == store.shipped("molecule-flow").config
    (part,) = molecules_in("".join(map(v2000, poses(30))).encode())
    preset = dataclasses.replace(MOLECULE_FLOW.presets["cpu"], updates=25, batch=128, muon="")
    trainer = Trainer(MOLECULE_FLOW, preset, MOLECULE_FLOW.records_of([b"text", part]))
    before = size(part, model=trainer.model())
    trainer.run()
    assert size(part, model=trainer.model()) < 0.97 * before


@pytest.mark.parametrize("name", ["xyz", "v2000"])
def test_flipped_bits_are_caught(name):
    check_flipped_bits_are_caught(FILES[name], 24)


def test_another_machine_writes_the_same_archive():
    data = FILES["v2000"] + sdf_file(lambda pose: v2000(pose * [1, 1, 0])) + sdf_file(v3000, shift=0.01)
    assert run("compress", "-c", "-", input=data, env=OTHER_MACHINE).stdout == bfnzip.compress(data)
