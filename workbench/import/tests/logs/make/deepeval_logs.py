"""Writes synthetic DeepEval runs. A case's `expected` metadata is what its judge really said."""

import shutil

from deepeval import evaluate
from deepeval.errors import MissingTestCaseParamsError
from deepeval.evaluate import AsyncConfig, ErrorConfig
from deepeval.metrics import BaseMetric, ContextualRecallMetric, ExactMatchMetric
from deepeval.models import DeepEvalBaseLLM
from deepeval.test_case import LLMTestCase

CASES = {"passes": "true", "rejects": "false", "raises": "-", "no score": "-", "skipped": "-"}


class Judge(BaseMetric):
    __name__ = "Judge"
    threshold = 0.5

    def measure(self, test_case: LLMTestCase, *args: object, **kwargs: object) -> float | None:
        self.error, self.score = None, {"passes": 0.9, "rejects": 0.0}.get(test_case.input)
        if test_case.input == "raises":
            raise TimeoutError("synthetic")
        if test_case.input == "skipped":
            raise MissingTestCaseParamsError("synthetic")
        return self.score


class Unsure(DeepEvalBaseLLM):
    def load_model(self) -> None: ...

    def get_model_name(self) -> str:
        return "scripted"

    def generate(self, prompt: str) -> str:
        return '{"verdicts": [{"verdict": "unable to assess", "reason": "x"}], "reason": "x"}'

    async def a_generate(self, prompt: str) -> str:
        return self.generate(prompt)


def main() -> None:
    cases = [
        LLMTestCase(
            name=name,
            input=name,
            actual_output="a",
            expected_output="a",
            metadata={"expected": cell},
        )
        for name, cell in CASES.items()
    ]
    cases += [
        LLMTestCase(
            input="passes", actual_output=a, expected_output="a", metadata={"expected": "true"}
        )
        for a in "aa"  # Two repeats with no name.
    ]
    evaluate(
        cases,
        [ExactMatchMetric(), Judge()],
        async_config=AsyncConfig(run_async=False),
        error_config=ErrorConfig(ignore_errors=True, skip_on_missing_params=True),
    )
    shutil.copy(".deepeval/.latest_test_run.json", "latest.json")
    shutil.copy(".deepeval/.latest_run_full.json", "run.json")

    case = LLMTestCase(input="q", actual_output="a", expected_output="a", retrieval_context=["a"])
    evaluate([case], [ContextualRecallMetric(model=Unsure())])
    shutil.copy(".deepeval/.latest_run_full.json", "unsure.json")


if __name__ == "__main__":
    main()
