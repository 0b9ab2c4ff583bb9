"""GeoBFN: its symmetries, its basis, and coding down to a file's last digit."""

import numpy as np
import pytest
import torch
from damage import check_flipped_bits_are_caught
from helpers import invoke, round_trip
from scipy.stats import ortho_group
from test_bfn_coding import bits_back

import bfnzip
from bfnzip.codecs.bfn import families
from bfnzip.codecs.bfn.geo_receiver import from_basis, to_basis
from bfnzip.codecs.bfn.geobfn import centred
from bfnzip.compressor import store

ELEMENTS = "CCOHHHHHH"
ETHANOL = np.array(
    [
        *([1.168, -0.4, 0], [0, 0.56, 0], [-1.19, -0.224, 0]),
        *([2.116, 0.147, 0], [1.129, -1.041, 0.885], [1.129, -1.041, -0.885]),
        *([0.042, 1.21, 0.888], [0.042, 1.21, -0.888], [-1.945, 0.372, 0]),
    ]
)


def ethanols(count):
    rng = np.random.default_rng(0)
    turns = ortho_group.rvs(3, count, rng)
    return [(ELEMENTS, ETHANOL @ turn + rng.normal(0, 0.004, (9, 3)) + rng.normal(size=3)) for turn in turns]


def xyz(molecules, decimals=10):
    return "".join(
        f"{len(elements)}\nname\n"
        + "".join(
            f"{e} {x:.{decimals}f} {y:.{decimals}f} {z:.{decimals}f}\n"
            for e, (x, y, z) in zip(elements, places, strict=True)
        )
        for elements, places in molecules
    ).encode()


def test_the_output_turns_and_mirrors_with_the_input_and_ignores_its_place():
    bfn, progress = store.shipped("qm9-bfn").built(families.network, "cpu"), torch.tensor([0.2, 0.5])
    beta = bfn.schedule.beta(progress)
    state = centred(torch.randn((2, 9, 4), generator=torch.Generator().manual_seed(0))) * beta[:, None, None]
    turn = torch.block_diag(torch.tensor(ortho_group.rvs(3, random_state=0)).float(), torch.eye(1))
    move = torch.tensor([1.0, -2, 3, 0])
    with torch.inference_mode():
        (positions, charges), (turned, same) = (
            bfn.output(s, beta, progress) for s in (state, state @ turn + move)
        )
    assert positions.mean.mean(2).abs().max() < 1e-5
    assert not torch.allclose(positions.mean[0], state[..., :3] / beta[:, None, None], atol=0.1)
    expected = positions.mean @ turn[:3, :3]
    torch.testing.assert_close(turned.mean - turned.mean.mean(2, keepdim=True), expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(same.mean, charges.mean, atol=1e-3, rtol=0)
    torch.testing.assert_close(turned.covariance[0][0], positions.covariance[0][0], atol=0, rtol=1e-2)


@pytest.mark.parametrize("atoms", [1, 2, 17])
def test_the_basis_is_orthonormal_and_drops_only_the_centre(atoms):
    positions = np.random.default_rng(0).normal(size=(3, atoms, 3))
    about_centre = positions - positions.mean(1, keepdims=True)
    np.testing.assert_allclose(from_basis(to_basis(positions)), about_centre, atol=1e-12)
    assert np.square(to_basis(positions)).sum() == pytest.approx(np.square(about_centre).sum())


def test_the_net_rate_is_the_bound(tmp_path):
    (tmp_path / "m.xyz").write_bytes(data := xyz(ethanols(80)))
    coded = bits_back(round_trip(data, codec="bfn", steps=10))
    options = ("--model", "qm9-bfn", "--steps", 10, "--passes", 20, "--plot", tmp_path / "plot.png")
    bound = float(invoke("evaluate", tmp_path / "m.xyz", *options, "-q").output.split()[2])
    assert coded.share > 0.95
    assert coded.net_rate == pytest.approx(bound, abs=0.25)
    assert bound < 10 * np.log2(10) + 1  # a Gaussian about the centre would need 2 bits more than this
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("decimals", [1, 4, 12])
def test_odd_molecules_come_back(decimals):
    odd = [("F", np.zeros((1, 3))), ("HH", np.zeros((2, 3))), ("NO", [[900, 0, 0], [850, 1, -1]])]
    assert bits_back(round_trip(xyz(ethanols(25) + odd, decimals), codec="bfn", steps=2)).coded_items >= 3


def test_bonds_go_aside():
    atoms = "".join(
        f"{x:10.4f}{y:10.4f}{z:10.4f} {e}   0  0\n" for e, (x, y, z) in zip(ELEMENTS, ETHANOL, strict=True)
    )
    bonds = "  1  2  1  0\n  2  3  1  0\n"
    record = f"name\n\n\n  9  2  0  0  0  0  0  0  0  0999 V2000\n{atoms}{bonds}M  END\n$$$$\n"
    records = (
        record.replace("1.1680", f"1.{number:04}").replace("0.5600", f"0.{number * 97:04}")
        for number in range(60)
    )
    assert bits_back(round_trip("".join(records).encode(), codec="bfn", steps=2)).coded_items


@pytest.mark.parametrize(
    ("molecule", "cause"),
    [
        (("SH", np.eye(2, 3)), "holds S, and the model knows only H to F"),
        (("C" * 65, np.arange(195).reshape(65, 3) / 3), "65 atoms"),
        (("CC", 500 * np.eye(2, 3)), "from its molecule's centre"),
    ],
)
def test_what_the_model_cannot_represent_is_refused(molecule, cause):
    with pytest.raises(bfnzip.InputError, match=cause):
        bfnzip.compress(xyz([*ethanols(3), molecule]), codec="bfn")


def test_samples_are_xyz_with_atoms_at_bonding_distances():
    lines = invoke("sample", "--model", "qm9-bfn", "-n", 1, "--steps", 60, "-q").stdout.splitlines()
    assert int(lines[0]) == len(lines) - 2
    assert {line.split()[0] for line in lines[2:]} <= set("HCNOF")
    positions = np.array([line.split()[1:] for line in lines[2:]], float)
    nearest = np.sort(np.linalg.norm(positions[:, None] - positions, axis=-1))[:, 1]
    assert 0.95 < np.median(nearest) < 1.3


def test_flipped_bits_are_caught():
    check_flipped_bits_are_caught(xyz(ethanols(8)), 24, codec="bfn", steps=1)
