"""Train the classifier of tools, and score Holdwire's specs on servers that it has not seen.

    python scripts/train_tools.py CORPUS [--folds]

CORPUS is a folder with `mcp_tools_*.jsonl.gz`. `tool_labels.tsv`, beside this script, holds the model-made
label of each tool that is used. A quarter of the servers is held out for the score. The weights that are
written are then trained on all of them. `--folds` scores the other three quarters instead, each trained on
the remaining two, and writes nothing: tune with that.
"""

import argparse
import csv
import gzip
import hashlib
import json
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import msgspec
import numpy as np

from holdwire.analysis.tools import classifier, guess, names
from holdwire.analysis.tools.words import english
from holdwire.model import Definition

PENALTY = 1.0  # on the square of each weight
STEPS = 400
LEAST_SERVERS = 2  # a feature of one server alone says nothing about the next
LEAST_WEIGHT = 3


class Tool(NamedTuple):
    server: str
    name: str
    definition: Definition
    label: str

    @property
    def fold(self) -> int:
        return hashlib.sha256(self.server.encode()).digest()[0] % 4


def labelled_tools(corpus: Path) -> list[Tool]:
    with Path(__file__).with_name("tool_labels.tsv").open(encoding="utf-8") as file:
        labels = {(row["server"], row["name"]): row["label"] for row in csv.DictReader(file, delimiter="\t")}
    tools = []
    for path in sorted(corpus.glob("mcp_tools_*.jsonl.gz")):
        with gzip.open(path) as lines:
            for row in map(json.loads, lines):
                if label := labels.pop((row["server"], row["name"]), None):
                    parts = row["description"] or "", row["inputSchema"] or {}, row["annotations"] or {}
                    tools.append(Tool(row["server"], row["name"], Definition(*parts), label))
    return tools


def features(name: str, description: str | None) -> set[str]:
    words = english(name)
    phrase = names.read(words)
    found = set(classifier.of_name(words, phrase))
    if description is not None:
        found.update(classifier.of_description(classifier.opening(description), phrase))
    return found


def fit(examples: list[tuple[Tool, set[str]]]) -> dict[str, list[int]]:
    """Multinomial logistic regression, by Adam on the whole set."""
    servers = defaultdict(set)
    for tool, found in examples:
        for feature in found:
            servers[feature].add(tool.server)
    kept = sorted(feature for feature in servers if len(servers[feature]) >= LEAST_SERVERS)
    column = {feature: at for at, feature in enumerate(kept)}
    cells = [
        (row, column[f]) for row, (_, found) in enumerate(examples) for f in sorted(found) if f in column
    ]
    rows, columns = np.array(cells).T
    wanted = np.eye(len(names.LABELS))[[names.RANK[tool.label] for tool, _ in examples]]
    weights = np.zeros((len(kept), len(names.LABELS)))
    mean, square = np.zeros_like(weights), np.zeros_like(weights)
    for step in range(1, STEPS + 1):
        scores = sums(rows, weights[columns], len(examples))
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        errors = odds / odds.sum(axis=1, keepdims=True) - wanted
        slope = sums(columns, errors[rows], len(kept)) + PENALTY * weights
        mean, square = 0.9 * mean + 0.1 * slope, 0.99 * square + 0.01 * slope**2
        weights -= 0.1 * (1 - step / STEPS) * mean / (np.sqrt(square) + 1e-6)
    whole = np.rint(weights * classifier.SCALE).astype(int)
    return {f: row.tolist() for f, row in zip(kept, whole, strict=True) if abs(row).max() >= LEAST_WEIGHT}


def sums(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    return np.stack([np.bincount(groups, column, count) for column in values.T], axis=1)


def train(tools: list[Tool]) -> classifier.Model:
    described = [tool for tool in tools if tool.definition.description]
    # Each description is also shown without its name, as with a tool that is called `t17`.
    both = [(t, features(name, t.definition.description)) for t in described for name in (t.name, "")]
    return classifier.Model(1, fit([(tool, features(tool.name, None)) for tool in tools]), fit(both))


def predictions(model: classifier.Model, tools: list[Tool]) -> dict[str, list[tuple[Tool, str]]]:
    """The labels that Holdwire gives with this model and no pack, for each thing that it may be shown."""
    with mock.patch.object(classifier, "model", lambda: model):
        return {
            "name and definition": [(t, guess.guess(t.name, t.definition).label) for t in tools],
            "name alone": [(t, guess.guess(t.name, None).label) for t in tools],
            "definition alone": [(t, guess.guess("t1", t.definition).label) for t in tools],
        }


def report(shown: str, pairs: list[tuple[Tool, str]]) -> None:
    def share(true: tuple[str, ...], said: str) -> str:
        among = [label for tool, label in pairs if tool.label.endswith(true)]
        return f"{sum(label.endswith(said) for label in among) / len(among):.1%} of {len(among)}"

    print(
        f"{shown}: reads known {share(('read/none', 'fetch/none'), 'none')},",
        f"grave known {share(('grave',), 'grave')}, grave taken for reads {share(('grave',), 'none')},",
        f"own taken for grave {share(('own',), 'grave')}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--folds", action="store_true")
    options = parser.parse_args()
    tools = labelled_tools(options.corpus)
    scored = defaultdict(list)
    for fold in (1, 2, 3) if options.folds else (0,):
        model = train([tool for tool in tools if tool.fold not in (0, fold)])
        for shown, pairs in predictions(model, [tool for tool in tools if tool.fold == fold]).items():
            scored[shown] += pairs
    for shown, pairs in scored.items():
        report(shown, pairs)
    if not options.folds:
        classifier.WEIGHTS.write_bytes(msgspec.json.encode(train(tools)).replace(b"],", b"],\n") + b"\n")


if __name__ == "__main__":
    main()
