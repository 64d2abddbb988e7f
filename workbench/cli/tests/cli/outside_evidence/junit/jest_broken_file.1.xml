<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="3" failures="0" errors="0" time="0.38">
  <testsuite name="s" errors="0" failures="0" skipped="0" timestamp="2027-01-02T10:10:29" time="0.022" tests="3">
    <testcase classname="s a" name="s a" time="0.001">
    </testcase>
    <testcase classname="s a" name="s a" time="0">
    </testcase>
    <testcase classname="s t b" name="s t b" time="0.001">
    </testcase>
  </testsuite>
</testsuites>