"""Codes a choice among candidates, with a log-linear model that goes on learning.

The asker states facts about the situation and about each candidate. Each of a question's sixteen features
is a hash of some of those facts, and has a weight.
"""

import hashlib
from collections.abc import Mapping

import numpy as np

from bfnzip.codecs.flows.molecule.channel import WIDTH, code_bits, code_symbol
from bfnzip.codecs.kernels import Record, exp, f32, helper, new_record, record

FEATURES = 16
TABLE_BITS = 19
MOST_CANDIDATES = 4 * (WIDTH - 1)
LEAST_CHANCE = f32(2e-5)  # against the likeliest candidate's
RATE, CAUTION = f32(0.16), f32(0.5)  # of AdaGrad, here with a fading memory
MEMORY, NEGLIGIBLE = f32(0.99), f32(1e-3)
ESCAPE = -1  # the value of the candidate that stands for all that are not listed

# Each question lists the facts of the situation, then those of a candidate, then its features.
_HEADER = "what p q r : value : - p q r p+q p+r q+r p+q+r"
_ATOM = """index last1 last2 last4 last8 heavy demand run element before mark marks early state ring
    around : value fresh : """
_END = """delta1 delta2 delta4 pivot other left kind pivot_mark other_mark previous
    : step jump state passed turn distance mark : """
_BOND = """a b near_a near_b order last1 last3 ring a_mark b_mark left step : value : - a+b a b a+b+order
    a+b+last1 a+b+last3 a+b+ring near_a+b a+near_b near_a+near_b near_a+near_b+last3 a_mark+b_mark
    a+b+left a+b+step+order step+last1"""
_QUESTIONS = (
    _HEADER,
    _ATOM
    + """- last1 last2 last4 last8 index+last1 demand+last1+early heavy+run+last1+early
    run+last2 heavy+demand+last1 mark+early marks+early demand+run+last1+early
    index+last8 heavy+last2 early+last1+run""",
    _ATOM
    + """- element element+mark element+marks element+state element+state+ring element+around
    element+around+before element+state+mark element+state+before element+last4 =fresh+element+early
    =fresh+mark =fresh+element+state =fresh+run+early element+around+marks""",
    _END
    + """step+kind step+delta1 step+delta2 step+delta4 jump+delta1+state step+pivot+state step+other+state
    step+pivot+other+state+delta1 passed+turn+state+kind passed+turn+pivot+delta1 step+left+pivot+kind
    step+jump+left+other+turn step+pivot_mark+other_mark+mark state+jump+pivot+other
    step+jump+delta2+pivot+passed step+state+delta4+previous""",
    _END
    + """step+kind step+delta1+pivot jump+delta2 step+delta4 state+pivot+distance step+pivot+state+kind
    jump+state+turn+delta1 distance+step+pivot passed+turn+state+kind passed+turn+pivot+distance
    distance+left+state+kind turn+jump+other+state+pivot step+pivot_mark+mark step+jump+delta2+state+distance
    passed+turn+delta1+state+pivot step+state+delta4+previous""",
    _BOND,
    _BOND,
)
HEADER, ELEMENT, ATOM_MARK, FIRST_END, SECOND_END, ORDER, BOND_MARK = range(len(_QUESTIONS))
SITUATION_FACTS, CANDIDATE_FACTS = 16, 8
# What HEADER questions ask for. Each has a list of its own of the values seen.
MODEL, LINKING, DECIMALS, LATTICE, MODE, MAGNITUDE, MISS, STRAY = range(len(_QUESTIONS), len(_QUESTIONS) + 8)


def _multipliers() -> np.ndarray:
    """(question, fact, feature): odd where the feature has the fact. The last fact is a constant."""
    table = np.zeros((len(_QUESTIONS), SITUATION_FACTS + CANDIDATE_FACTS + 1, FEATURES), np.uint32)
    noise = np.frombuffer(hashlib.shake_128().digest(table.nbytes), "<u4").reshape(table.shape) | 1
    for question, text in enumerate(_QUESTIONS):
        situation, candidate, features = (part.split() for part in text.split(":"))
        places = {name: place for place, name in enumerate(situation)}
        places |= {name: place for place, name in enumerate(candidate, SITUATION_FACTS)}
        for number, feature in enumerate(features):
            # A symbol's value and the kind of header are in every feature that does not start with "=".
            names = feature.strip("=-").split("+") + ([] if feature[0] == "=" else ["value", "what"])
            table[question, [places[name] for name in names if name in places], number] = 1
    table[:, -1] = 1
    return table * noise


MULTIPLIERS = _multipliers()
CHOOSER = record(
    weights=("f4", (2**TABLE_BITS, 2)),  # each with its sum of squared gradients
    situation=("u4", SITUATION_FACTS),
    facts=("u4", (MOST_CANDIDATES, CANDIDATE_FACTS)),
    values=("i8", MOST_CANDIDATES),
    keys=("u4", (MOST_CANDIDATES + 1, FEATURES)),
    chances=("f4", MOST_CANDIDATES),
    seen=("i8", (STRAY + 1, MOST_CANDIDATES - 2)),
    seen_count=("i8", STRAY + 1),
)
END = 256  # in the place of an element
_SEEDS: Mapping[int, list[int]] = {
    ELEMENT: [END, 1, 6, 7, 8, 9, 15, 16, 17, 35],
    ORDER: [1, 2, 3],
    LINKING: [0, 1, 2, 3],
    DECIMALS: [3, 4, 5, 6, 8, 10],
    MODE: [0, 1, 2],
}


def new_chooser(weights: np.ndarray) -> Record:
    chooser = new_record(CHOOSER)
    chooser["weights"][:, 0] = weights
    for question in range(STRAY + 1):
        seeds = _SEEDS.get(question, [0])
        chooser["seen"][question, : len(seeds)], chooser["seen_count"][question] = seeds, len(seeds)
    return chooser


@helper
def choose(channel: Record, chooser: Record, question: int, count: int, truth: int) -> int:
    """One of the first `count` values, or the last of them if `truth` is not among them."""
    multipliers, keys, chances, weights = (
        MULTIPLIERS[question],
        chooser.keys,
        chooser.chances,
        chooser.weights,
    )
    for feature in range(FEATURES):
        keys[-1, feature] = multipliers[-1, feature]
    for fact in range(SITUATION_FACTS):
        for feature in range(FEATURES):
            keys[-1, feature] += multipliers[fact, feature] * chooser.situation[fact]
    chosen, top, total = count - 1, f32(-1e9), f32(0)
    for candidate in range(count - 1, -1, -1):
        score = f32(0)
        for feature in range(FEATURES):
            key = keys[-1, feature]
            for fact in range(CANDIDATE_FACTS):
                key = np.uint32(
                    key + multipliers[SITUATION_FACTS + fact, feature] * chooser.facts[candidate, fact]
                )
            keys[candidate, feature] = key >> 32 - TABLE_BITS
        for feature in range(FEATURES):
            score += weights[keys[candidate, feature], 0]
        chances[candidate], top = score, max(top, score)
        if chooser.values[candidate] == truth:
            chosen = candidate
    for candidate in range(count):
        chances[candidate] = exp(chances[candidate] - top)
        total += chances[candidate]
    chosen = _code_pages(channel, chances, count, chosen)
    for candidate in range(count):
        error = f32(candidate == chosen) - chances[candidate] / total
        if abs(error) > NEGLIGIBLE:
            for feature in range(FEATURES):
                key = keys[candidate, feature]
                weights[key, 1] = weights[key, 1] * (f32(1) - (f32(1) - MEMORY) * abs(error)) + error * error
                weights[key, 0] += RATE * error / np.sqrt(weights[key, 1] + CAUTION)
    return chooser.values[chosen]


@helper
def _code_pages(channel: Record, chances: np.ndarray, count: int, chosen: int) -> int:
    """A table's last symbol leads on to the next table."""
    for first in range(0, count, WIDTH - 1):
        table = channel.tables[channel.row]
        for symbol in range(WIDTH):
            table[symbol] = 0
        for candidate in range(first, count):
            table[min(candidate - first, WIDTH - 1)] += chances[candidate] + LEAST_CHANCE
        symbol = code_symbol(channel, min(chosen - first, WIDTH - 1))
        if symbol < WIDTH - 1:
            return min(first + symbol, count - 1)
    return count - 1


@helper
def code_value(channel: Record, chooser: Record, question: int, truth: int, bits: int) -> int:
    """A number of `bits` bits: one seen before, the next above them all, or else any at full price."""
    seen, known = chooser.seen[question], chooser.seen_count[question]
    count, fresh = min(known, len(seen)), 0
    for candidate in range(count):
        chooser.values[candidate], fresh = seen[candidate], max(fresh, seen[candidate] + 1)
    chooser.values[count], chooser.values[count + 1] = fresh & (1 << bits) - 1, ESCAPE
    for candidate in range(count + 2):
        chooser.facts[candidate, 0] = chooser.values[candidate]
        chooser.facts[candidate, 1] = max(candidate - count + 1, 0)
    value = choose(channel, chooser, question if question < MODEL else HEADER, count + 2, truth)
    if value in (ESCAPE, fresh):
        value = code_bits(channel, truth, bits) if value == ESCAPE else value
        seen[known % len(seen)] = value
        chooser.seen_count[question] += 1
    return value


@helper
def code_header(channel: Record, chooser: Record, what: int, truth: int, p: int, q: int, r: int) -> int:
    """A number under 256, given three facts."""
    situation = chooser.situation
    situation[0], situation[1], situation[2], situation[3] = what, p, q, r
    return code_value(channel, chooser, what, truth, 8)


@helper
def code_integer(channel: Record, chooser: Record, what: int, truth: int, p: int, q: int) -> int:
    """Any int64: its sign and length are modelled."""
    magnitude, length = truth ^ truth >> 63, 0
    while magnitude >> length:
        length += 1
    head = code_header(channel, chooser, what, 2 * length + (truth < 0), p, q, 0)
    length = head >> 1 & 63
    magnitude = (1 << length - 1) + code_bits(channel, magnitude, length - 1) if length else 0
    return magnitude ^ -(head & 1)
