<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="Mocha Tests" time="0.003" tests="5" failures="1" skipped="3">
  <testsuite name="Root Suite" timestamp="2026-12-31T00:33:29" tests="0" time="0.000" failures="0">
  </testsuite>
  <testsuite name="cart" timestamp="2026-12-31T00:33:29" tests="3" file="/workspace/a.js" time="0.002" failures="1">
    <testcase name="cart adds" time="0.001" classname="adds">
    </testcase>
    <testcase name="cart removes" time="0.000" classname="removes">
      <failure message="left" type="Error"><![CDATA[Error: left
    at Context.<anonymous> (a.js:1:76)
    at process.processImmediate (node:internal/timers:483:21)]]></failure>
    </testcase>
  </testsuite>
  <testsuite name="checkout" timestamp="2026-12-31T00:33:29" tests="2" file="/workspace/a.js" time="0.000" failures="0">
  </testsuite>
</testsuites>