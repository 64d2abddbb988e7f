<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testsuite name="s" time="0.003132" disabled="0" errors="0" tests="2" failures="0" skipped="0">
		<testcase name="a" time="0.001019" classname="test" file="./passes.cjs"/>
		<testsuite name="t" time="0.000577" disabled="0" errors="0" tests="2" failures="0" skipped="0">
			<testcase name="b" time="0.000232" classname="test" file="./passes.cjs"/>
			<testcase name="c" time="0.000130" classname="test" file="./passes.cjs"/>
		</testsuite>
	</testsuite>
	<!-- tests 3 -->
	<!-- suites 2 -->
	<!-- pass 3 -->
	<!-- fail 0 -->
	<!-- cancelled 0 -->
	<!-- skipped 0 -->
	<!-- todo 0 -->
	<!-- duration_ms 151.025202 -->
</testsuites>
