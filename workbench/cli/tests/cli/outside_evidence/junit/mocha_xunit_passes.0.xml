<testsuite name="Mocha Tests" tests="3" failures="0" errors="0" skipped="0" timestamp="Sat, 02 Jan 2027 10:10:30 GMT" time="0.002">
<testcase classname="s" name="a" file="./good.test.js" time="0"/>
<testcase classname="s" name="a" file="./good.test.js" time="0"/>
<testcase classname="s t" name="b" file="./good.test.js" time="0"/>
</testsuite>
