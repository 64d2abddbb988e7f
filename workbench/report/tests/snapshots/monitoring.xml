<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="laas" tests="1" skipped="0" failures="0" errors="0">
    <testsuite name="Monitoring report: Outcomes in production" tests="1" skipped="0" errors="0" failures="0">
        <testcase name="judge@1.0.0 at CT2" classname="Monitoring report">
            <system-out>The escape rate so far is at most 0.451%, within 2%, and shows no drift.</system-out>
        </testcase>
    </testsuite>
</testsuites>
