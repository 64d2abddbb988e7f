<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testsuite name="s" time="0.001422" disabled="0" errors="0" tests="1" failures="0" skipped="0">
		<testcase name="a" time="0.000471" classname="test"/>
	</testsuite>
	<!-- tests 1 -->
	<!-- suites 1 -->
	<!-- pass 1 -->
	<!-- fail 0 -->
	<!-- cancelled 0 -->
	<!-- skipped 0 -->
	<!-- todo 0 -->
	<!-- duration_ms 119.920193 -->
</testsuites>
