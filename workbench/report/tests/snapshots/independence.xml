<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="laas" tests="1" skipped="0" failures="0" errors="0">
    <testsuite name="Independence report: judge against the actor" tests="1" skipped="0" errors="0" failures="0">
        <testcase name="judge against the actor, by independent-runs" classname="Independence report">
            <system-out>The correlation of errors is at most 0.073, within the limit of 0.2.</system-out>
        </testcase>
    </testsuite>
</testsuites>
