<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="laas" tests="1" skipped="0" failures="0" errors="0">
    <testsuite name="Backtest report: judge at CT2" tests="1" skipped="0" errors="0" failures="0">
        <testcase name="judge at CT2" classname="Backtest report">
            <system-out>With 95% confidence the escape rate is at most 1.70%, within the 2% that CT2 tolerates.
Warning: The escape rate is shown to exceed the tolerance of CT2 in 1 slice, among them stratum = hard. The overall rate holds only while production has this set&apos;s mix.</system-out>
        </testcase>
    </testsuite>
</testsuites>
