<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="Mocha Tests" time="0.001" tests="2" failures="0" skipped="2">
  <testsuite name="Root Suite" timestamp="2026-12-31T00:33:30" tests="0" time="0.000" failures="0">
  </testsuite>
  <testsuite name="checkout" timestamp="2026-12-31T00:33:30" tests="2" file="/workspace/a.js" time="0.000" failures="0">
  </testsuite>
</testsuites>