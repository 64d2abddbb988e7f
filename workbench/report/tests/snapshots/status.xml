<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="laas" tests="1" skipped="0" failures="1" errors="0">
    <testsuite name="Registry overview: As of 2 January 2027, 05:31 UTC" tests="1" skipped="0" errors="0" failures="1">
        <testcase name="fraud-judge@1.2.0 for payments-agent on payments.fraud-screen" classname="Registry overview">
            <failure message="A changed verifier needs a new version in its plan." type="fail">A changed verifier needs a new version in its plan.
Ceiling: CT3
Expires: -
Changed: verifier.depends_on.prompt
Needs new verdicts: backtest</failure>
            <system-out>A changed verifier needs a new version in its plan.
Ceiling: CT3
Expires: -
Changed: verifier.depends_on.prompt
Needs new verdicts: backtest</system-out>
        </testcase>
    </testsuite>
</testsuites>
