<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="CartTest" time="0.002" tests="10" errors="3" skipped="1" failures="3">
  <properties>
  </properties>
  <testcase name="passes" classname="CartTest" time="0"/>
  <testcase name="fails" classname="CartTest" time="0">
    <failure message="&amp;#27;[31mis 4" type="java.lang.AssertionError"><![CDATA[java.lang.AssertionError: &amp#27;[31mis 4
	at CartTest.fails(CartTest.java:5)
]]></failure>
    <system-out><![CDATA[&amp#27;[31mred&amp#27;[0m
]]></system-out>
    <rerunFailure message="&amp;#27;[31mis 4" type="java.lang.AssertionError">
      <stackTrace><![CDATA[java.lang.AssertionError: &amp#27;[31mis 4
	at CartTest.fails(CartTest.java:5)
]]></stackTrace>
      <system-out><![CDATA[&amp#27;[31mred&amp#27;[0m
]]></system-out>
    </rerunFailure>
  </testcase>
  <testcase name="flaky" classname="CartTest" time="0">
    <flakyFailure type="java.lang.AssertionError">
      <stackTrace>java.lang.AssertionError
	at CartTest.flaky(CartTest.java:7)
</stackTrace>
    </flakyFailure>
  </testcase>
  <testcase name="later" classname="CartTest" time="0">
    <skipped/>
  </testcase>
  <testcase name="flakyError" classname="CartTest" time="0">
    <flakyError message="once" type="java.lang.IllegalStateException">
      <stackTrace>java.lang.IllegalStateException: once
	at CartTest.flakyError(CartTest.java:8)
</stackTrace>
    </flakyError>
  </testcase>
  <testcase name="throwsUp" classname="CartTest" time="0">
    <error message="boom" type="java.lang.IllegalStateException">java.lang.IllegalStateException: boom
	at CartTest.throwsUp(CartTest.java:6)
</error>
    <rerunError message="boom" type="java.lang.IllegalStateException">
      <stackTrace>java.lang.IllegalStateException: boom
	at CartTest.throwsUp(CartTest.java:6)
</stackTrace>
    </rerunError>
  </testcase>
</testsuite>