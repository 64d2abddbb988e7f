"""A synthetic stand-in for three model judges. Each reads its score from the request itself."""

import json
import sys


def main(judge: str) -> None:
    for line in sys.stdin:
        case = json.loads(line)
        score = case["input"]["signals"][judge]
        verdict = "pass" if score >= 0.5 else "fail"
        reply = {"action_id": case["action_id"], "verdict": verdict, "score": score}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
