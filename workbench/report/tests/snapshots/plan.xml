<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="laas" tests="1" skipped="0" failures="0" errors="0">
    <testsuite name="Sample-size plan" tests="1" skipped="0" errors="0" failures="0">
        <testcase name="Sample-size plan" classname="Sample-size plan">
            <system-out></system-out>
        </testcase>
    </testsuite>
</testsuites>
