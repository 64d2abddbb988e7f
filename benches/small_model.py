"""Writes a plan and synthetic cases that put a small chat model forward to check additions.

A program knows the truth of every case. Serve the model on port 8000, with llama.cpp for example.
Then, in the folder, run `laas init` and `laas qualify plan.toml`.

    python benches/small_model.py FOLDER
"""

import json
import random
import sys
from pathlib import Path

PLAN = """\
claim_class = "arithmetic.sum"
target_ct = 2

[verifier]
id = "small-judge"
version = "1.0.0"
type = "model"
lineage = "smollm"

[verifier.adapter]
endpoint = "http://127.0.0.1:8000/v1"
model = "HuggingFaceTB/SmolLM2-135M-Instruct"
prompt = "prompt.txt"
parameters = { temperature = 0, max_tokens = 64 }
limits = { concurrency = 1 }

[actor]
id = "simulated-adder"
lineage = "simulation"
depends_on = { seed = 1 }

[backtest]
cases = "cases.jsonl"
labelled_by = "addition in Python"
"""
PROMPT = """\
Answer with one word: pass if the sum is right, fail if it is wrong.
2 + 2 = 4 -> pass
3 + 5 = 9 -> fail
{{input}} ->"""


def main(folder: Path) -> None:
    rng = random.Random(1)
    pairs = rng.sample([(a, b) for a in range(10, 50) for b in range(10, 50)], 200)
    lines = []
    for a, b in pairs:
        slip = rng.choice([-10, -1, 1, 10]) if rng.random() < 0.25 else 0
        truth = "wrong" if slip else "correct"
        case = {
            "action_id": f"{a}+{b}",
            "input": f"{a} + {b} = {a + b + slip}",
            "ground_truth": truth,
        }
        lines.append(json.dumps(case) + "\n")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in [
        ("plan.toml", PLAN),
        ("prompt.txt", PROMPT),
        ("cases.jsonl", "".join(lines)),
    ]:
        (folder / name).write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
