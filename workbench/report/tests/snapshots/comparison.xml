<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="laas" tests="1" skipped="0" failures="1" errors="0">
    <testsuite name="Comparison report: judge at CT2, before and after" tests="1" skipped="0" errors="0" failures="1">
        <testcase name="judge at CT2" classname="Comparison report">
            <failure message="After the change: With 95% confidence the escape rate is at most 0.629%, within the 2% that CT2 tolerates." type="fail">After the change: With 95% confidence the escape rate is at most 0.629%, within the 2% that CT2 tolerates.
The escape rate may have risen by up to 0.727%, more than the margin of 0.2%.</failure>
            <system-out>After the change: With 95% confidence the escape rate is at most 0.629%, within the 2% that CT2 tolerates.
The escape rate may have risen by up to 0.727%, more than the margin of 0.2%.</system-out>
        </testcase>
    </testsuite>
</testsuites>
