<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="synthetic: stands in for each test run" tests="1" failures="0" errors="0">
  <properties><property name="exit_code" value="0"/></properties>
  <testcase name="passes"/>
</testsuite>
