"""A deterministic verifier: a journal entry passes only if it nets to zero in each currency.

It speaks the JSON Lines protocol of `laas run`. Anything that it cannot read exactly fails.
"""

import json
import re
import sys
from collections import Counter

AMOUNT = re.compile(r"-?[0-9]{1,15}\.[0-9]{2}")


def balances(entry: object) -> bool:
    postings = entry.get("postings") if isinstance(entry, dict) else None
    if not isinstance(postings, list) or len(postings) < 2:
        return False
    cents: Counter[str] = Counter()
    for posting in postings:
        fields = posting if isinstance(posting, dict) else {}
        amount, currency = fields.get("amount"), fields.get("currency")
        if not (isinstance(amount, str) and isinstance(currency, str) and AMOUNT.fullmatch(amount)):
            return False
        # Whole cents, because floating point would lose one in a large entry.
        cents[currency] += int(amount.replace(".", ""))
    return not any(cents.values())


if __name__ == "__main__":
    for line in sys.stdin:
        case = json.loads(line)
        verdict = "pass" if balances(case["input"]) else "fail"
        print(json.dumps({"action_id": case["action_id"], "verdict": verdict}), flush=True)
