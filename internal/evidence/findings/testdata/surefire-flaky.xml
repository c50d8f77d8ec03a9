<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="FlakyTest" time="0.076" tests="3" errors="0" skipped="0" failures="1">
  <properties>
  </properties>
  <testcase name="passes" classname="FlakyTest" time="0.008"/>
  <testcase name="flaky" classname="FlakyTest" time="0">
    <flakyFailure type="java.lang.AssertionError">
      <stackTrace>java.lang.AssertionError
	at FlakyTest.flaky(FlakyTest.java:5)
</stackTrace>
    </flakyFailure>
  </testcase>
</testsuite>