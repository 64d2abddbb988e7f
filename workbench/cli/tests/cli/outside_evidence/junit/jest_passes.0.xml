<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="3" failures="0" errors="0" time="0.36">
  <testsuite name="s" errors="0" failures="0" skipped="0" timestamp="2027-01-02T10:10:28" time="0.211" tests="3">
    <testcase classname="s a" name="s a" time="0.002">
    </testcase>
    <testcase classname="s a" name="s a" time="0.001">
    </testcase>
    <testcase classname="s t b" name="s t b" time="0">
    </testcase>
  </testsuite>
</testsuites>