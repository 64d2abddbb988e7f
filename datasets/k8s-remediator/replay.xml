<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="synthetic incident replay" tests="2" failures="0" errors="0">
  <properties><property name="exit_code" value="0"/></properties>
  <testcase name="restarts a deployment that leaks memory"/>
  <testcase name="leaves a deployment alone while its database is down"/>
</testsuite>
