"""A small job that ranks candidates, its log, and its model written out in numpy from docs/layers.md."""

import json
import random
from collections import defaultdict

import numpy as np
from conftest import Run, write_rows

HISTORY, CANDIDATES, HEADS, CONTEXTS = 6, 3, 2, 2
START = 1_700_000_000
JOB = f"""
layers = [
  {{ name = "items", type = "embedding", inputs = ["item"], table = "item" }},
  {{ name = "action", type = "mlp", inputs = ["liked", "rating"], dims = [5, 8], activation = "swish_norm", norm_last = true }},
  {{ name = "where", type = "embedding", inputs = ["place"], table = "place" }},
  {{ name = "when", type = "clock", inputs = ["time"] }},
  {{ name = "tokens", type = "assemble", inputs = ["items", "action", "where", "when"] }},
  {{ name = "placed", type = "timestamp_position", inputs = ["tokens"], time_buckets = 50 }},
  {{ name = "encoder", type = "stu", inputs = ["placed"], blocks = 2, heads = {HEADS} }},
  {{ name = "rows", type = "candidates", inputs = ["encoder", "items"] }},
  {{ name = "logit", type = "linear", inputs = ["rows"], dim = 1 }},
  {{ name = "like", type = "binary_cross_entropy", inputs = ["logit", "liked"] }},
  {{ name = "guess", type = "linear", inputs = ["rows"], dim = 1 }},
  {{ name = "score", type = "squared_error", inputs = ["guess", "rating"], weight = 0.1 }},
]
tables.item = {{ dim = 8, init_scale = 0.5 }}
tables.place = {{ dim = 3, init_scale = 0.5 }}
optimizer.learning_rate = 0.02
train = {{ precision = "fp32", epochs = 100, steps = 8 }}
[data]
max_history = {HISTORY}
candidates = {CANDIDATES}
[data.columns]
liked = {{ type = "label", from = "rating", positive_from = 4 }}
rating = {{ type = "number" }}
place = {{ type = "id", known_ahead = true }}
"""  # noqa: E501
HEADER = "user,item,time,rating,place"


def make_log(users=30):
    """No two events of a user share a time. Ratings are drawn by chance, so nothing predicts them."""
    generator = random.Random(2)
    return [
        (user, generator.randrange(12), START + time, generator.randint(1, 5), generator.randrange(4))
        for user in range(users)
        for time in sorted(generator.sample(range(200_000), 1 + user % 15))
    ]


def by_user(log):
    events = defaultdict(list)
    for event in log:
        events[event[0]].append(event)
    return list(events.values())


class CandidateRun(Run):
    def __init__(self, folder, log):
        folder.mkdir()
        super().__init__(folder / "run", write_rows(folder / "log.csv", log, HEADER))
        self.job = folder / "job.toml"
        self.job.write_text(JOB)

    def arguments(self, *assignments, device="cpu", flags=()):
        usual = [f"data.train={self.data}", "train.batch_size=19", "train.log_every=1"]
        sets = [f"--set={assignment}" for assignment in [*usual, *assignments]]
        return ["train", self.job, "--out", self.folder, "--device", device, *sets, *flags]

    def result(self, *assignments, **choices):
        return json.loads(self.train(*assignments, **choices).stdout)


def silu(x):
    return x / (1 + np.exp(-x))


class Oracle:
    def __init__(self, run, interleaves=True):
        self.interleaves = interleaves
        self.items, self.places = run.by_id("weights", "item"), run.by_id("weights", "place")
        with run.checkpoint() as file:
            self.dense = {name: values[()].astype(float) for name, values in file["dense"].items()}

    def linear(self, name, x):
        return x @ self.dense[f"{name}.weight"] + self.dense.get(f"{name}.bias", 0)

    def norm(self, name, x, epsilon):
        normed = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + epsilon)
        return normed * self.dense[f"{name}.weight"] + self.dense[f"{name}.bias"]

    def action(self, ratings):
        z = self.linear("action.0", np.stack([ratings >= 4, ratings], 1))
        gated = z / (1 + np.exp(-self.norm("action.0.gate", z, 1e-5)))
        return self.norm("action.norm", self.linear("action.1", gated), 1e-5)

    def contexts(self, place, now):
        angles = 2 * np.pi * np.array([now // 3600 % 24 / 24, now // 86400 % 7 / 7])
        clock = np.stack([np.cos(angles), np.sin(angles)], 1).ravel()
        where = np.array(self.places[place])
        return [self.linear("tokens.context1", where), self.linear("tokens.context2", clock)]

    def block(self, name, x, mask):
        longest = CONTEXTS + (2 if self.interleaves else 1) * HISTORY + CANDIDATES
        u, v, q, k = np.hsplit(self.linear(f"{name}.uvqk", self.norm(f"{name}.in_norm", x, 1e-6)), 4)
        heads = zip(*(np.hsplit(part, HEADS) for part in (v, q, k)), strict=True)
        a = np.hstack([mask * silu(q @ k.T / np.sqrt(q.shape[1])) / longest @ v for v, q, k in heads])
        gated = silu(u) * self.norm(f"{name}.out_norm", a, 1e-6)
        return x + self.linear(f"{name}.out", np.hstack([silu(u), a, gated]))

    def score(self, history, request, item):
        """The logit and the guess for one item, in a pass of its own. `request` is the first candidate."""
        _, _, now, _, place = request
        content = np.array(self.items[item])
        tokens, times = self.contexts(place, now), [0] * CONTEXTS
        for _, seen, time, rating, _ in history:
            pair = [np.array(self.items[seen]), self.action(np.array([rating]))[0]]
            tokens += pair if self.interleaves else [sum(pair)]
            times += [time] * (len(tokens) - len(times))
        tokens.append(content + self.dense.get("tokens.candidate_action", 0))
        count = len(tokens)
        positions = [*range(CONTEXTS), *range(count - 1, CONTEXTS - 1, -1)]
        buckets = np.minimum(np.sqrt((now - np.array([*times, now])) / 60).astype(int), 50)
        x = np.sqrt(len(content)) * np.array(tokens)
        x += self.dense["placed.position_weight"][positions] + self.dense["placed.time_weight"][buckets]
        mask = np.tri(count)
        mask[:CONTEXTS, :-1] = 1
        encoded = self.block("encoder.1", self.block("encoder.0", x, mask), mask)
        row = np.hstack([encoded[-1], content])
        return self.linear("logit", row)[0], self.linear("guess", row)[0]

    def metrics(self, samples):
        """Of pairs of a user's earlier events and their candidates."""
        scores = [
            (*self.score(earlier[-HISTORY:], candidates[0], item), rating)
            for earlier, candidates in samples
            for _, item, _, rating, _ in candidates
        ]
        logits, guesses, ratings = np.array(scores).T
        return {
            "like.log_loss": np.mean(np.logaddexp(0, logits) - (ratings >= 4) * logits),
            "score.rmse": np.sqrt(np.mean((guesses - ratings) ** 2)),
        }
