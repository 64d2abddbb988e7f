<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="laas" tests="1" skipped="0" failures="1" errors="0">
    <testsuite name="Assurance case: remediator as of 1 January 2029, 00:00 UTC" tests="1" skipped="0" errors="0" failures="1">
        <testcase name="G1" classname="Assurance case">
            <failure message="" type="fail"></failure>
            <system-out></system-out>
        </testcase>
    </testsuite>
</testsuites>
