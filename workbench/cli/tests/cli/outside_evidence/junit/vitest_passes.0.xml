<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="3" failures="0" errors="0" time="0.004077686">
    <testsuite name="good.test.js" timestamp="2027-01-02T10:10:30.906Z" tests="3" failures="0" errors="0" skipped="0" time="0.004077686">
        <testcase classname="good.test.js" name="s &gt; a" time="0.001999921">
        </testcase>
        <testcase classname="good.test.js" name="s &gt; a" time="0.000186379">
        </testcase>
        <testcase classname="good.test.js" name="s &gt; t &gt; b" time="0.000152827">
        </testcase>
    </testsuite>
</testsuites>
