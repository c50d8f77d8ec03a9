<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="3" failures="1" errors="0" time="0.688">
  <testsuite name="undefined" errors="0" failures="1" skipped="1" timestamp="2026-12-25T16:28:44" time="0.561" tests="3">
    <testcase classname=" adds" name=" adds" time="0.004">
    </testcase>
    <testcase classname=" wrong" name=" wrong" time="0.004">
      <failure>Error: expect(received).toBe(expected) // Object.is equality

Expected: 7
Received: 0
    at Object.toBe (/src/src/cart.test.js:3:46)
</failure>
    </testcase>
    <testcase classname=" later" name=" later" time="0">
      <skipped/>
    </testcase>
    <testcase classname=" some day" name=" some day" time="0">
    </testcase>
  </testsuite>
</testsuites>