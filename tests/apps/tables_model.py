"""What docs/tables.md and docs/jobs.md promise, in plain Python, for the job of tables_job.py."""

from collections import Counter, defaultdict

import numpy as np

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def section(settings, prefix):
    return {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}


def update(rule, step, weights, gradient, state):
    """Returns the new weights, and changes `state`, whose keys are the names in a checkpoint."""
    kind, rate, decay = rule["type"], rule["learning_rate"], rule.get("weight_decay", 0)
    if kind == "adamw":
        weights = weights * (1 - rate * decay)
    else:
        gradient = gradient + decay * weights

    def accumulate(name, keep, value):
        state[name] = keep * state.get(name, 0) + value
        return state[name]

    if kind == "sgd":
        momentum = rule.get("momentum", 0)
        return weights - rate * (accumulate("momentum", momentum, gradient) if momentum else gradient)
    if kind == "adagrad":
        return weights - rate * gradient / (np.sqrt(accumulate("sum_of_squares", 1, gradient**2)) + 1e-8)
    if kind == "rowwise_adagrad":
        total = accumulate("row_sum_of_squares", 1, np.mean(gradient**2, axis=-1, keepdims=True))
        return weights - rate * gradient / (np.sqrt(total) + 1e-8)
    if kind == "ftrl":
        root_before = np.sqrt(state.get("ftrl_n", 0))
        root = np.sqrt(accumulate("ftrl_n", 1, gradient**2))
        z = accumulate("ftrl_z", 1, gradient - (root - root_before) / rate * weights)
        shrunk = np.sign(z) * np.maximum(np.abs(z) - rule.get("l1", 0), 0)
        return -shrunk / ((rule.get("ftrl_beta", 1) + root) / rate + rule.get("l2", 0))
    first = accumulate("first_moment", 0.9, 0.1 * gradient) / (1 - 0.9**step)
    second = accumulate("second_moment", 0.999, 0.001 * gradient**2) / (1 - 0.999**step)
    return weights - rate * first / (np.sqrt(second) + 1e-8)


class Table:
    def __init__(self, first_values):
        self.first_values = first_values
        self.dim = len(next(iter(first_values.values())))
        self.counts, self.last_seen = Counter(), {}
        self.weights, self.state = {}, defaultdict(dict)

    def waiting(self):
        return self.counts.keys() - self.weights.keys()

    def forget(self, ids):
        """Returns the number of rows that went."""
        rows = len(self.weights)
        for key in ids:
            for column in (self.counts, self.last_seen, self.weights, self.state):
                column.pop(key, None)
        return rows - len(self.weights)

    def occur(self, ids, now, keys):
        """Counts a step's ids, admits them, makes room, and returns the figures."""
        self.counts.update(ids)
        used = set(ids)
        self.last_seen.update(dict.fromkeys(used, now))
        due = {key for key in used - self.weights.keys() if self.counts[key] >= keys.get("admit_count", 1)}
        self.weights.update({key: np.array(self.first_values[key]) for key in due})
        excess = max(0, len(self.weights) - keys.get("max_rows", len(self.weights)))
        score = self.counts if keys.get("on_full") == "lfu" else self.last_seen
        idle = sorted(self.weights.keys() - used, key=lambda key: (score[key], key))
        return {
            "admitted": len(due),
            "rejected": len(used - self.weights.keys()),
            "unique_ratio": len(used) / len(ids),
            "evicted": self.forget(idle[:excess]),
        }

    def sweep(self, step, now, keys):
        limit = keys.get("evict_after", "never")
        if limit == "never" or step % keys.get("evict_every", 1000):
            return 0
        if isinstance(limit, str):
            limit = float(limit[:-1]) * SECONDS[limit[-1]]
        return self.forget([key for key, seen in self.last_seen.items() if now - seen > limit])


class Model:
    """Pooled bags, side by side, under a logistic head."""

    def __init__(self, rows, features, dense, first_values):
        self.rows, self.features = rows, features
        self.dense = {name: values.astype(float) for name, values in dense.items()}
        self.dense_state = defaultdict(dict)
        self.tables = {name: Table(values) for name, values in first_values.items()}
        self.lines = []
        self.latest_time = 0

    def train(self, settings):
        size = settings["train.batch_size"]
        while len(self.lines) < settings["train.steps"]:
            self.step(self.rows[len(self.lines) * size :][:size], settings)
        return self

    def terms(self, row):
        """Each row of a table that the sample reads, with its factor and its place in the head's input."""
        start = 0
        for column, name, pooling in self.features:
            table, bag = self.tables[name], row[column]
            place = slice(start, start + table.dim)
            for key, weight in bag:
                if key in table.weights:
                    yield name, key, weight / (len(bag) if pooling == "mean" else 1), place
            start = place.stop

    def forward(self, batch):
        inputs = np.zeros((len(batch), len(self.dense["logit.weight"])))
        for sample, row in zip(inputs, batch, strict=True):
            for name, key, factor, place in self.terms(row):
                sample[place] += factor * self.tables[name].weights[key]
        logits = (inputs @ self.dense["logit.weight"] + self.dense["logit.bias"])[:, 0]
        labels = np.array([row["label"] for row in batch])
        loss = np.logaddexp(0, np.where(labels, -logits, logits)).mean()
        return loss, inputs, (1 / (1 + np.exp(-logits)) - labels) / len(batch)

    def descend(self, batch, step, settings):
        loss, inputs, errors = self.forward(batch)
        dense = {"logit.weight": inputs.T @ errors[:, None], "logit.bias": errors.sum(keepdims=True)}
        sparse = defaultdict(float)
        for error, row in zip(errors, batch, strict=True):
            for name, key, factor, place in self.terms(row):
                if not settings.get(f"tables.{name}.frozen"):
                    sparse[name, key] += error * factor * self.dense["logit.weight"][place, 0]

        rule = section(settings, "optimizer.")
        norm = np.sqrt(sum((gradient**2).sum() for gradient in [*dense.values(), *sparse.values()]))
        scale = min(1, rule.get("clip_norm", np.inf) / norm)
        for name, gradient in dense.items():
            self.dense[name] = update(rule, step, self.dense[name], scale * gradient, self.dense_state[name])
        for (name, key), gradient in sparse.items():
            table, own = self.tables[name], rule | section(settings, f"tables.{name}.optimizer.")
            table.weights[key] = update(own, step, table.weights[key], scale * gradient, table.state[key])
        return loss

    def step(self, batch, settings):
        step = len(self.lines) + 1
        self.latest_time = max(self.latest_time, *(row["time"] for row in batch))
        keys = {name: section(settings, f"tables.{name}.") for name in self.tables}
        now = {name: self.latest_time if keys[name].get("evict_clock") == "data" else step for name in keys}
        figures = {}
        for name, table in self.tables.items():
            columns = [column for column, owner, _ in self.features if owner == name]
            ids = [key for row in batch for column in columns for key, _ in row[column]]
            if not keys[name].get("frozen"):
                figures[name] = table.occur(ids, now[name], keys[name])

        line = {"step": step, "loss": self.descend(batch, step, settings)}
        for name, own in figures.items():
            table = self.tables[name]
            own["evicted"] += table.sweep(step, now[name], keys[name])
            own["rows"] = len(table.weights)
            if keys[name].get("admit_count", 1) > 1:
                own["waiting"] = len(table.waiting())
            if "max_rows" in keys[name]:
                own["load"] = len(table.weights) / keys[name]["max_rows"]
            line |= {f"tables.{name}.{figure}": value for figure, value in own.items()}
        self.lines.append(line)
