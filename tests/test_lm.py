"""The lm codec, on a tiny random model of the pretrained one's architecture."""

import collections
import importlib.util
import json
import logging
import re
import textwrap

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import torch
from damage import check_flipped_bits_are_caught, damaged_archive, damaged_model, is_model_refused, is_refused
from helpers import (
    OTHER_MACHINE,
    frames,
    info,
    npy,
    prose,
    round_trip,
    run,
    with_payload,
)
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import bfnzip
from bfnzip.codecs.coder import RangeReader, RangeWriter
from bfnzip.codecs.lm import pins, transformer, weights, wrapping
from bfnzip.codecs.lm.vocabulary import Vocabulary
from bfnzip.codecs.wire import varints
from bfnzip.compressor import store
from bfnzip.compressor.choice import Choice
from bfnzip.compressor.cutter import Leaf
from bfnzip.compressor.options import CompressOptions

WIDTH, INNER, HEADS, SHARED, WINDOW = 96, 80, 6, 2, 32
SETTINGS = pins.SETTINGS | {"window": WINDOW, "lane_tokens": 16}
WORDS = re.findall(rb"[a-z]+", prose(20_000))
WRAPPED = textwrap.fill(b" ".join(WORDS[:900]).decode(), 60).encode() + b"\n"


def tokenizer_file():
    """Byte-level BPE that, like the real one, has a special token and lacks some bytes."""
    letters = [*range(33, 127), *range(161, 173), *range(174, 256 + 68)]
    names = ["<|endoftext|>", *(chr(letter) for letter in letters if letter not in (256 + 4, 0xF5))]
    pairs = collections.Counter(word[i : i + 2].decode() for word in WORDS for i in range(len(word) - 1))
    merges = [pair for pair, _ in pairs.most_common(60)]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    vocab = {name: number for number, name in enumerate(names + merges)}
    return {
        "version": "1.0",
        "added_tokens": [{"id": 0, "content": names[0], "special": True, **flags}],
        "pre_tokenizer": level,
        "model": {"type": "BPE", "vocab": vocab, "merges": [" ".join(pair) for pair in merges]},
    }


def checkpoint(layers, vocabulary):
    generator, size = torch.Generator().manual_seed(0), WIDTH // HEADS
    shapes = {"embed_tokens": (vocabulary, WIDTH), "norm": (WIDTH,)}
    for layer in range(layers):
        attention = {"q": WIDTH, "k": SHARED * size, "v": SHARED * size, "o": WIDTH}
        shapes |= {f"layers.{layer}.self_attn.{k}_proj": (rows, WIDTH) for k, rows in attention.items()}
        shapes |= {f"layers.{layer}.mlp.{k}_proj": (INNER, WIDTH) for k in ("gate", "up")}
        shapes[f"layers.{layer}.mlp.down_proj"] = (WIDTH, INNER)
        shapes |= {f"layers.{layer}.{k}_layernorm": (WIDTH,) for k in ("input", "post_attention")}
    tensors = {
        f"model.{name}.weight": (torch.randn(shape, generator=generator) / 8 + (len(shape) == 1)).bfloat16()
        for name, shape in shapes.items()
    }
    config = {
        **{"num_hidden_layers": layers, "num_attention_heads": HEADS, "num_key_value_heads": SHARED},
        **{"hidden_size": WIDTH, "intermediate_size": INNER, "vocab_size": vocabulary},
        **{"tie_word_embeddings": True, "rope_theta": 1000, "rms_norm_eps": 1e-5},
    }
    return tensors, config


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("lm"), tokenizer_file()
    tensors, config = checkpoint(2, len(tokenizer["model"]["vocab"]))
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tiny").write_bytes(
        pins.pin("tiny", lambda name: (folder / name).read_bytes(), SETTINGS).content
    )
    return folder


@pytest.fixture
def tiny(folder, monkeypatch):
    """Puts the tiny model in the shipped one's place."""
    model, shipped = store.load(folder / "tiny"), store.shipped
    monkeypatch.setenv(store.LM_FOLDER, str(folder))
    monkeypatch.setattr(store, "shipped", lambda name: model if name == "lm" else shipped(name))


def float_logits(tensors, layers, tokens):
    """The architecture in plain torch."""
    weight = {name[6:-7]: tensor.float() for name, tensor in tensors.items()}
    x, size = weight["embed_tokens"][tokens], WIDTH // HEADS
    angles = torch.arange(len(x))[:, None] * 1000 ** -(torch.arange(0, size, 2) / size)

    def turned(heads):
        a, b = heads.chunk(2, -1)
        return torch.cat([a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()], -1)

    for layer in (f"layers.{number}." for number in range(layers)):
        h = functional.rms_norm(x, [WIDTH], weight[layer + "input_layernorm"], 1e-5)
        q, k, v = (
            (h @ weight[f"{layer}self_attn.{c}_proj"].T).view(len(x), -1, size).transpose(0, 1) for c in "qkv"
        )
        h = functional.scaled_dot_product_attention(turned(q), turned(k), v, is_causal=True, enable_gqa=True)
        x = x + h.transpose(0, 1).flatten(1) @ weight[layer + "self_attn.o_proj"].T
        h = functional.rms_norm(x, [WIDTH], weight[layer + "post_attention_layernorm"], 1e-5)
        gate, up, down = (weight[f"{layer}mlp.{name}_proj"].T for name in ("gate", "up", "down"))
        x = x + (functional.silu(h @ gate) * (h @ up)) @ down
    return (functional.rms_norm(x, [WIDTH], weight["norm"], 1e-5) @ weight["embed_tokens"].T).numpy()


def exact_logits(tensors, config, tokens, batch):
    network = weights.load(safetensors.torch.save(tensors), config, WINDOW, range(config["vocab_size"]))
    memory = transformer.new_memory(network, 1, len(tokens))
    batches = np.split(np.arange(len(tokens)), range(batch, len(tokens), batch))
    return np.concatenate([transformer.logits_after(network, memory, tokens[b], 0 * b, b) for b in batches])


def test_logits_are_near_the_float_model_and_free_of_batch_size():
    (tensors, config), tokens = checkpoint(2, 64), np.random.default_rng(0).integers(64, size=3 * WINDOW)
    found, expected = exact_logits(tensors, config, tokens, 1), float_logits(tensors, 2, tokens[:WINDOW])
    assert np.abs(found[:WINDOW] - expected).mean() < 0.03 * expected.std()
    for batch in (2, 7, 50):
        assert np.array_equal(exact_logits(tensors, config, tokens, batch), found)


def test_the_window_slides_and_keeps_the_first_token():
    (tensors, config), tokens = checkpoint(1, 64), np.random.default_rng(0).integers(64, size=1000)
    expected = float_logits(tensors, 1, np.r_[tokens[0], tokens[1 - WINDOW :]])[-1]
    assert np.abs(exact_logits(tensors, config, tokens, 16)[-1] - expected).mean() < 0.03 * expected.std()


@pytest.mark.parametrize(
    "data",
    [
        b"x",
        bytes(range(256)),
        "naïve 日本語".encode()[:-1] + b" cut, \x04 and \xf5 have no token",
        "déjà vu\r\nmixed\nends\r\r\n\r".encode("latin-1"),
        "\ufeffwide".encode("utf-16"),
        b"a <|endoftext|> b",
        WRAPPED.replace(b"\n", b"\r\n"),
    ],
    ids=range(7),
)
def test_any_bytes_come_back(tiny, data):
    assert [coding.codec for coding in round_trip(data, codec="lm").codings] == ["lm"]


def test_text_is_merged_into_tokens_around_bad_bytes():
    vocabulary, data = Vocabulary(json.dumps(tokenizer_file()).encode()), b"\xff\x04".join([prose(500)] * 3)
    tokens = vocabulary.split(data)
    assert vocabulary.join(tokens.tolist()) == data
    assert len(tokens) < 0.85 * len(data)


def gap_bytes(data):
    """Checks that wrapping is undone and redone, and gives what that costs."""
    (text, width), writer = wrapping.unwrapped(data), RangeWriter()
    wrapping.rewrap(writer, text, width, data)
    assert wrapping.rewrap(RangeReader(writer.finish()), text, width) == data
    return len(writer.finish())


def test_wrapped_prose_is_joined_for_a_few_bytes_and_a_table_is_not():
    text, width = wrapping.unwrapped(WRAPPED)
    assert (text.count(b"\n"), width) == (1, 60)
    assert gap_bytes(WRAPPED) <= 12
    table = b"".join(b"%05d, a row of a table that is as wide as prose, ok\n" % i for i in range(50))
    assert wrapping.unwrapped(table) == (table, 0)


@given(st.lists(st.tuples(st.integers(0, 1200), st.sampled_from([b" ", b"\n", b"\r", b"\r\n", b"\xc3"]))))
def test_odd_gaps_are_spelt_again(edits):
    data = bytearray(WRAPPED[:1200])
    for place, gap in edits:
        data[place:place] = gap
    assert gap_bytes(bytes(data)) < 40 + 4 * len(edits)


def test_a_repeat_from_beyond_the_window_is_learnt(tiny):
    text = np.random.default_rng(0).integers(97, 123, 1500, np.uint8).tobytes()
    assert len(bfnzip.compress(2 * text, codec="lm")) < 1.3 * len(bfnzip.compress(text, codec="lm"))


def test_another_machine_and_other_threads_give_the_same_archive(tiny, folder):
    archive = bfnzip.compress(WRAPPED, model=folder / "tiny", jobs=1)
    assert bfnzip.decompress(archive, jobs=3) == WRAPPED
    assert (
        run(
            "compress",
            "--model",
            folder / "tiny",
            "--no-embed-model",
            "-j3",
            input=WRAPPED,
            env=OTHER_MACHINE,
        ).stdout
        == archive
    )


def test_damage_is_caught(tiny):
    archive, rng = bfnzip.compress(prose(300), codec="lm"), np.random.default_rng(0)
    assert sum(is_refused(damaged_archive(archive, rng), prose(300)) for _ in range(60)) > 30


def test_a_damaged_model_is_refused_or_works(tiny, tmp_path):
    model, rng, data = store.shipped("lm"), np.random.default_rng(0), prose(100)
    archive, path, refused = bfnzip.compress(data, codec="lm"), tmp_path / "model", 0
    for _ in range(40):
        path.write_bytes(damaged_model(model, rng))
        refused += is_model_refused(path, model, archive, data)
    assert refused > 10


def test_a_huge_claim_is_refused_at_once(tiny):
    archive = bfnzip.compress(b"x", codec="lm")
    head = frames(archive)[0].payload
    with pytest.raises(bfnzip.ArchiveError, match="number of tokens"):
        bfnzip.decompress(with_payload(archive, head[:1] + varints(10**8) + head[2:7] + varints(10**8, 0)))


def test_best_takes_lm_for_text_alone():
    leaves = [
        Leaf(prose(500)),
        Leaf("Une journée très ordinaire. ".encode("latin-1") * 9),
        Leaf("日本語の文章。".encode() * 9),
        Leaf(prose(500), leftover=True),
        Leaf(npy(np.arange(99))),
        Leaf(np.random.default_rng(0).integers(32, 256, 500, np.uint8).tobytes()),
    ]
    models = Choice(CompressOptions(level="best")).assign(leaves)
    assert [model.name for model in models] == ["lm"] * 3 + ["mix"] * 3


def test_best_never_loses_to_the_default(tiny):
    archive = bfnzip.compress(prose(500), level="best")  # the tiny model knows no English
    assert archive == bfnzip.compress(prose(500))
    assert info(archive).codings[0].codec == "mix"


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(bfnzip.ModelError, match=r"pip install 'bfnzip\[lm\]'"):
        bfnzip.compress(prose(500), level="best")


def test_other_files_than_the_pinned_ones_are_refused(folder, tmp_path, monkeypatch):
    for place, complaint in ((folder, "SHA-256 differs"), (tmp_path, "holds no tokenizer.json")):
        monkeypatch.setenv(store.LM_FOLDER, str(place))
        with pytest.raises(bfnzip.ModelError, match=complaint):
            bfnzip.compress(prose(500), codec="lm")


def test_a_download_is_announced_and_its_failure_explained(monkeypatch, caplog):
    def offline(*arguments, **options):
        raise OSError("no network")

    monkeypatch.delenv(store.LM_FOLDER, raising=False)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *arguments, **options: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    caplog.set_level(logging.INFO, "bfnzip")
    with pytest.raises(bfnzip.ModelError, match=f"{store.LM_FOLDER}.*no network"):
        bfnzip.compress(prose(500), codec="lm")
    assert "271 MB" in caplog.text


def test_flipped_bits_are_caught(tiny):
    check_flipped_bits_are_caught(prose(300), 30, codec="lm")
