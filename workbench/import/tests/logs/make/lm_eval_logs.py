"""Writes synthetic lm-evaluation-harness logs. A document's `expected` is the cell that is right."""

import json
import math
from pathlib import Path

from lm_eval import simple_evaluate
from lm_eval.api.instance import Instance
from lm_eval.loggers import EvaluationTracker
from lm_eval.models.dummy import DummyLM


class Scripted(DummyLM):
    """Always prefers `a`. To `down` it gives what a failed model does."""

    def loglikelihood(self, requests: list[Instance]) -> list[tuple[float, bool]]:
        pairs = (request.args for request in requests)
        return [(math.nan if q == "down" else -1.0 if a == " a" else -2.0, False) for q, a in pairs]

    def generate_until(self, requests: list[Instance]) -> list[str]:
        return ["" if request.args[0] == "down" else "a" for request in requests]


def run(name: str, cases: list[tuple[str, int | str, str]], **task: object) -> None:
    rows = [{"q": q, "label": label, "expected": cell} for q, label, cell in cases]
    Path("data.json").write_text(json.dumps(rows))
    task |= {"task": name, "dataset_path": "json", "dataset_kwargs": {"data_files": "data.json"}}
    task |= {"test_split": "train", "doc_to_text": "q", "doc_to_target": "label"}
    results = simple_evaluate(Scripted(), tasks=[task], torch_random_seed=None, bootstrap_iters=0)
    tracker, samples = EvaluationTracker(output_path=name), results.pop("samples")
    tracker.general_config_tracker.log_experiment_args("scripted", "", None, None, False)
    tracker.save_results_aggregated(results, samples)
    tracker.save_results_samples(name, samples[name])
    next(Path(name).rglob("samples_*")).rename(f"{name}.jsonl")


if __name__ == "__main__":
    run(
        "choices",
        [("right", 0, "1"), ("wrong", 1, "0"), ("down", 0, "-"), ("no such choice", 7, "-")],
        output_type="multiple_choice",
        doc_to_choice=["a", "b"],
        metric_list=[{"metric": "acc"}],
    )
    run(
        "texts",
        [("right", "a", "1"), ("wrong", "b", "0"), ("down", "a", "-")],
        output_type="generate_until",
        metric_list=[{"metric": "exact_match"}],
    )
