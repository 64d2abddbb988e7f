<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="laas" tests="1" skipped="0" failures="1" errors="0">
    <testsuite name="Comparison report: fraud-judge at CT3, before and after" tests="1" skipped="0" errors="0" failures="1">
        <testcase name="fraud-judge at CT3" classname="Comparison report">
            <failure message="After the change: The escape rate could be as high as 0.523%; CT3 tolerates 0.5%. A set of this size allows 8 escapes, and this one has 9. It would take 138 more clean cases to pass. Fix the size of a new set in advance with laas plan: adding cases until one passes overstates the confidence." type="fail">After the change: The escape rate could be as high as 0.523%; CT3 tolerates 0.5%. A set of this size allows 8 escapes, and this one has 9. It would take 138 more clean cases to pass. Fix the size of a new set in advance with laas plan: adding cases until one passes overstates the confidence.
The escape rate may have risen by up to 0.526%, more than the margin of 0.2%.</failure>
            <system-out>After the change: The escape rate could be as high as 0.523%; CT3 tolerates 0.5%. A set of this size allows 8 escapes, and this one has 9. It would take 138 more clean cases to pass. Fix the size of a new set in advance with laas plan: adding cases until one passes overstates the confidence.
The escape rate may have risen by up to 0.526%, more than the margin of 0.2%.</system-out>
        </testcase>
    </testsuite>
</testsuites>
