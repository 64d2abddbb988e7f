<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="laas" tests="4" skipped="0" failures="2" errors="2">
    <testsuite name="Backtest report: 4 verifiers at CT2" tests="4" skipped="0" errors="2" failures="2">
        <testcase name="near at CT2" classname="Backtest report">
            <failure message="The escape rate could be as high as 2.31%; CT2 tolerates 2%." type="fail">The escape rate could be as high as 2.31%; CT2 tolerates 2%.
A set of this size allows 12 escapes, and this one has 15. It would take 151 more clean cases to pass. Fix the size of a new set in advance with laas plan: adding cases until one passes overstates the confidence.</failure>
            <system-out>The escape rate could be as high as 2.31%; CT2 tolerates 2%.
A set of this size allows 12 escapes, and this one has 15. It would take 151 more clean cases to pass. Fix the size of a new set in advance with laas plan: adding cases until one passes overstates the confidence.</system-out>
        </testcase>
        <testcase name="lax at CT2" classname="Backtest report">
            <failure message="The escape rate could be as high as 5.18%; CT2 tolerates 2%." type="fail">The escape rate could be as high as 5.18%; CT2 tolerates 2%.
A set of this size allows 12 escapes, and this one has 40. The rate is shown to be at least 3.03%, so more cases will not help. The verifier misses 40.00% of wrong actions: improve it, or put a second check behind it.</failure>
            <system-out>The escape rate could be as high as 5.18%; CT2 tolerates 2%.
A set of this size allows 12 escapes, and this one has 40. The rate is shown to be at least 3.03%, so more cases will not help. The verifier misses 40.00% of wrong actions: improve it, or put a second check behind it.</system-out>
        </testcase>
        <testcase name="sound at CT2" classname="Backtest report">
            <error message="The set has no rows at CT2." type="indeterminate">The set has no rows at CT2.
It would take 149 more clean cases to pass. Fix the size of a new set in advance with laas plan: adding cases until one passes overstates the confidence.</error>
            <system-out>The set has no rows at CT2.
It would take 149 more clean cases to pass. Fix the size of a new set in advance with laas plan: adding cases until one passes overstates the confidence.</system-out>
        </testcase>
        <testcase name="loose at CT2" classname="Backtest report">
            <error message="The set has no rows at CT2." type="indeterminate">The set has no rows at CT2.
It would take 149 more clean cases to pass. Fix the size of a new set in advance with laas plan: adding cases until one passes overstates the confidence.</error>
            <system-out>The set has no rows at CT2.
It would take 149 more clean cases to pass. Fix the size of a new set in advance with laas plan: adding cases until one passes overstates the confidence.</system-out>
        </testcase>
    </testsuite>
</testsuites>
