"""Every released archive opens, whatever the vector instructions and threads."""

import os
import subprocess
import sys

import golden
import pytest
import torch
from helpers import OTHER_MACHINE, info

from bfnzip.compressor import groups, store
from bfnzip.compressor.formats import FORMATS
from bfnzip.compressor.options import LEVELS

SETTINGS = {name: {name: value} for name, value in OTHER_MACHINE.items() if name != "ONEDNN_MAX_CPU_ISA"}


def elsewhere(settings, *words):
    """What a fresh process says of each archive."""
    command, environment = [sys.executable, "-m", "golden", *words], os.environ | settings
    done = subprocess.run(
        command, cwd=golden.FOLDER.parent, env=environment, stdout=subprocess.PIPE, check=True
    )
    return dict(line.split() for line in done.stdout.decode().splitlines())


def test_they_cover_every_codec_level_file_type_and_shipped_model():
    found = [info(golden.archive(name)) for name in golden.INDEX]
    codings = [coding for each in found for coding in each.codings]
    assert {coding.codec for coding in codings} == {"stored", "zstd", *groups.CODECS}
    assert {name for each in found for name in each.formats} == {kind.name for kind in FORMATS.values()}
    assert {coding.model_id for coding in codings} >= {
        store.shipped(name).id.hex() for name in store.catalogue()
    }
    assert {facts["options"].get("level") for facts in golden.INDEX.values()} >= set(LEVELS)
    assert all(coding.bits_back.coded_items for coding in codings if coding.bits_back)
    assert len(list(golden.FOLDER.glob("*/*.bfz"))) == len(golden.INDEX)


def test_another_machine_opens_them_and_writes_the_same_archives_as_this_one():
    here = {name: golden.rewritten(name, golden.original(name, jobs=1), jobs=1) for name in golden.OFFLINE}
    assert elsewhere(OTHER_MACHINE, "--rewrite") == here


@pytest.mark.parametrize("setting", SETTINGS)
def test_they_open_under_each_setting_alone(setting):
    assert elsewhere(SETTINGS[setting]) == dict.fromkeys(golden.OFFLINE, "OK")


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, *SETTINGS.values()], ids=["none", *SETTINGS])
def test_those_of_the_language_model_open(settings):
    assert elsewhere(settings, *golden.FROM_THE_HUB) == dict.fromkeys(golden.FROM_THE_HUB, "OK")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_opens_them_and_writes_the_same_archives():
    for name in golden.OFFLINE:
        data = golden.original(name, device="cuda")
        assert golden.rewritten(name, data, device="cuda") == golden.rewritten(name, data)
