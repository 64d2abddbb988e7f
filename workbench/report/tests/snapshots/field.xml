<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="laas" tests="4" skipped="0" failures="3" errors="0">
    <testsuite name="Backtest report: 4 verifiers at CT2" tests="4" skipped="0" errors="0" failures="3">
        <testcase name="sound at CT2" classname="Backtest report">
            <system-out>With 95% confidence the escape rate is at most 0.629%, within the 2% that CT2 tolerates.
Warning: This is one of 4 verifiers tested, and the best of many can pass by luck. qualify corrects for choosing among them.</system-out>
        </testcase>
        <testcase name="near at CT2" classname="Backtest report">
            <failure message="The escape rate could be as high as 2.31%; CT2 tolerates 2%." type="fail">The escape rate could be as high as 2.31%; CT2 tolerates 2%.
A set of this size allows 12 escapes, and this one has 15. It would take 151 more clean cases to pass. Fix the size of a new set in advance with laas plan: adding cases until one passes overstates the confidence.</failure>
            <system-out>The escape rate could be as high as 2.31%; CT2 tolerates 2%.
A set of this size allows 12 escapes, and this one has 15. It would take 151 more clean cases to pass. Fix the size of a new set in advance with laas plan: adding cases until one passes overstates the confidence.</system-out>
        </testcase>
        <testcase name="loose at CT2" classname="Backtest report">
            <failure message="The escape rate could be as high as 3.48%; CT2 tolerates 2%." type="fail">The escape rate could be as high as 3.48%; CT2 tolerates 2%.
A set of this size allows 12 escapes, and this one has 25. It would take 741 more clean cases to pass. Fix the size of a new set in advance with laas plan: adding cases until one passes overstates the confidence.</failure>
            <system-out>The escape rate could be as high as 3.48%; CT2 tolerates 2%.
A set of this size allows 12 escapes, and this one has 25. It would take 741 more clean cases to pass. Fix the size of a new set in advance with laas plan: adding cases until one passes overstates the confidence.</system-out>
        </testcase>
        <testcase name="lax at CT2" classname="Backtest report">
            <failure message="The escape rate could be as high as 5.18%; CT2 tolerates 2%." type="fail">The escape rate could be as high as 5.18%; CT2 tolerates 2%.
A set of this size allows 12 escapes, and this one has 40. The rate is shown to be at least 3.03%, so more cases will not help. The verifier misses 40.00% of wrong actions: improve it, or combine it with others by laas search.</failure>
            <system-out>The escape rate could be as high as 5.18%; CT2 tolerates 2%.
A set of this size allows 12 escapes, and this one has 40. The rate is shown to be at least 3.03%, so more cases will not help. The verifier misses 40.00% of wrong actions: improve it, or combine it with others by laas search.</system-out>
        </testcase>
    </testsuite>
</testsuites>
