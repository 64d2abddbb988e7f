"""Writes a synthetic Inspect log. A sample's `expected` metadata is what its judge really said."""

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import (
    ProvenanceData,
    edit_score,
    exclude_samples,
    write_eval_log,
    zero_samples,
)
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.scorer import (
    Score,
    ScoreEdit,
    Scorer,
    Target,
    accuracy,
    cascade,
    includes,
    model_graded_qa,
    multi_scorer,
    scorer,
)
from inspect_ai.solver import TaskState, empty_attempt

# Each sample's id, the replies of its graders, and the cell that is right.
CASES: list[tuple[str, list[str], str]] = [
    ("passes", ["GRADE: C"], "C"),
    ("rejects", ["GRADE: I"], "I"),
    ("rambles", ["hm"], "-"),
    ("edited", ["GRADE: C"], "C"),
    ("edited_twice", ["GRADE: C"], "C"),
    ("rambles_then_edited", ["hm"], "-"),
    ("excluded", ["GRADE: C"], "C"),
    ("zeroed", ["GRADE: C"], "C"),
    ("added_by_hand", [], "-"),
    ("added_unsigned", [], "-"),
    ("added_then_edited", [], "-"),
    ("scoring_failed", [], "-"),
    ("timeout", [], "-"),
    ("refusal", [], "I"),
    ("raises", [], "-"),
    ("panel_rejects", ["GRADE: I", "GRADE: I", "GRADE: C"], "I"),
    ("cut_off", ["GRADE: I but"], "-"),
    ("mode_with_failures", ["hm", "hm", "GRADE: I"], "-"),
    ("panel_is_split", ["GRADE: I", "hm", "GRADE: C"], "-"),
]


def grader(reply: str) -> Scorer:
    output = ModelOutput.from_content(
        "mockllm/model", reply, "max_tokens" if reply.endswith("but") else "stop"
    )
    model = get_model("mockllm/model", custom_outputs=[output], memoize=False)
    return model_graded_qa(model=model, template="{answer}", instructions="Grade it.")


@scorer(metrics=[accuracy()])
def judge() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score | None:
        name, replies = str(state.sample_id), state.metadata["replies"]
        if not state.output.completion:
            return Score(value="I")
        if name == "raises":
            raise RuntimeError("synthetic")
        if name in ("scoring_failed", "timeout", "refusal"):
            return Score(value="I", reason=name)
        if len(replies) > 1:
            reducer = "mode" if name.startswith("mode") else "majority"
            return await multi_scorer([grader(r) for r in replies], reducer)(state, target)
        return await grader(replies[0])(state, target) if replies else None

    return score


def main() -> None:
    samples = [
        Sample(id=name, input="q", target="zz", metadata={"replies": replies, "expected": cell})
        for name, replies, cell in CASES
    ]
    task = Task(name="graders", dataset=samples, scorer=[includes(), judge()], fail_on_error=False)
    (log,) = eval(task, model="mockllm/model", display="none")
    (empty,) = eval(task, model="mockllm/model", display="none", solver=empty_attempt())
    who = ProvenanceData(author="synthetic", reason="synthetic")
    edits = ["edited", "edited_twice", "edited_twice", "rambles_then_edited", "added_by_hand"]
    for name in edits:
        edit_score(log, name, "judge", ScoreEdit(value="I", reason=None, provenance=who))
    for name in ["added_unsigned", "added_then_edited", "added_then_edited"]:
        edit_score(log, name, "judge", ScoreEdit(value="I"))
    exclude_samples(log, ["excluded"], who)
    zero_samples(log, empty, ["zeroed"], who)
    for sample in log.samples or []:
        if sample.error:  # A traceback names the paths of whoever ran this.
            sample.error.traceback = sample.error.traceback_ansi = ""
            sample.events = []
    write_eval_log(log, "graders.eval")

    # The first stage rejects every answer, so the judge has the last word.
    task = Task(dataset=samples[:3], scorer=cascade(first=includes(), last=judge()))
    write_eval_log(eval(task, model="mockllm/model", display="none")[0], "cascade.eval")


if __name__ == "__main__":
    main()
