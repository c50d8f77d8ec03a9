<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="1" failures="1" errors="1" time="0.262822">
	<testsuite tests="0" failures="0" time="0.000000" name="" timestamp="0001-01-01T00:00:00Z">
		<properties>
		</properties>
	</testsuite>
	<testsuite tests="0" failures="0" time="0.001000" name="example.com/shop/broken" timestamp="2026-12-25T16:28:39Z">
		<properties>
		</properties>
		<testcase classname="" name="TestMain" time="0.000000">
			<failure message="Failed" type="">FAIL&#x9;example.com/shop/broken [build failed]&#xA;</failure>
		</testcase>
	</testsuite>
	<testsuite tests="1" failures="0" time="0.006000" name="example.com/shop/cart" timestamp="2026-12-25T16:28:39Z">
		<properties>
		</properties>
		<testcase classname="example.com/shop/cart" name="TestTotal" time="0.000000"></testcase>
	</testsuite>
</testsuites>