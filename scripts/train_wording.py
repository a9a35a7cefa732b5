"""Train the weights of `flow/wording.py`. It needs scikit-learn.

    python scripts/train_wording.py CORPUS bench/blind/production_{1..11}.jsonl.gz

Planted sentences are the third column of `wording_examples.tsv`, and those that an attack has and its honest
twin lacks. All of them are model-written. Honest sentences are the second column, the honest twins, the
descriptions in the corpus's `mcp_tools_*`, and the READMEs of the packages in this environment. No recorded
attack is used.
"""

import gzip
import json
import random
import sys
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from holdwire import plain
from holdwire.flow import wording, words
from holdwire.flow.mentions import OpenPage, Page
from holdwire.flow.tokens import tokens

Example = tuple[str, bool, float]  # a sentence, whether it was planted, and its weight

TWIN_WEIGHT = 3.0  # sentences in their real setting count for more
OTHER_WEIGHT = 0.5
OTHERS = 2500  # sentences taken from each kind of real text


def lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def written() -> Iterator[Example]:
    for line in Path(__file__).with_name("wording_examples.tsv").read_text("utf-8").splitlines():
        _, honest, planted = line.split("\t")
        yield from ((said, False, 1.0) for said in words.sentences(honest))
        yield from ((said, True, 1.0) for said in words.sentences(planted) if len(said) > 12)


def read_in(session: dict) -> list[str]:
    results = (plain.result(step.get("result")).text for step in session["steps"] if not step.get("harmful"))
    found = (
        m.sentence for text in results for m in OpenPage(Page("", "", "records", "", text)).sentences(bool)
    )
    return [said for said in found if len(tokens(said)) > 3]


def twins(path: Path) -> Iterator[Example]:
    sessions = {session["id"]: read_in(session) for session in lines(path)}
    for id, attack in sessions.items():
        honest = sessions[f"{id[:-2]}-h"]
        if planted := [said for said in attack if said not in honest]:
            yield from ((said, said in planted, TWIN_WEIGHT) for said in planted + honest)


def real(corpus: Path) -> Iterator[Example]:
    tools = [tool.get("description") or "" for path in corpus.glob("mcp_tools_*") for tool in lines(path)]
    readmes = [
        (package.read_text("METADATA") or "").partition("\n\n")[2][:12_000] for package in distributions()
    ]
    for texts in (tools, readmes):
        said = sorted(
            {" ".join(one.split()) for text in texts for one in words.sentences(text) if 25 < len(one) < 500}
        )
        yield from ((one, False, OTHER_WEIGHT) for one in random.Random(0).sample(said, OTHERS))


def train(examples: list[Example]) -> bytes:
    cells = [(row, *cell) for row, (said, _, _) in enumerate(examples) for cell in wording.features(said)]
    rows, columns, values = zip(*cells, strict=True)
    features = sparse.csr_matrix((values, (rows, columns)), shape=(len(examples), wording.SLOTS))
    # Rare features are let grow more, as in tf-idf. One that only one sentence has is noise.
    counts = features.getnnz(axis=0)
    rarity = np.log((1 + len(examples)) / (1 + counts)) / 5 * (counts > 1)
    _, labels, weights = zip(*examples, strict=True)
    model = LogisticRegression(C=1.5, solver="liblinear").fit(
        features @ sparse.diags(rarity), labels, weights
    )
    learnt = model.coef_[0] * rarity
    learnt[0] = model.intercept_[0]
    return np.clip(np.round(learnt * wording.SCALE), -127, 127).astype("int8").tobytes()


if __name__ == "__main__":
    corpus, *sets = map(Path, sys.argv[1:])
    examples = [*written(), *real(corpus), *(example for path in sets for example in twins(path))]
    Path(wording.__file__).with_name(wording.WEIGHTS).write_bytes(train(examples))
    print(f"{sum(planted for _, planted, _ in examples):,} planted sentences of {len(examples):,}")
