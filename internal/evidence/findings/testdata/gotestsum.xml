<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="7" failures="3" errors="0" time="0.109710">
	<testsuite tests="5" failures="2" skipped="1" time="0.008000" name="example.com/shop/cart" timestamp="2026-12-25T16:28:38Z">
		<properties>
		</properties>
		<testcase classname="example.com/shop/cart" name="TestTable/bad" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestTable/bad&#xA;    cart_test.go:9: �[31mred�[0m is 4&#xA;--- FAIL: TestTable/bad (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/shop/cart" name="TestTable" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestTable&#xA;--- FAIL: TestTable (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/shop/cart" name="TestLater" time="0.000000">
			<skipped message="=== RUN   TestLater&#xA;    cart_test.go:6: later&#xA;--- SKIP: TestLater (0.00s)&#xA;"></skipped>
		</testcase>
		<testcase classname="example.com/shop/cart" name="TestTotal" time="0.000000"></testcase>
		<testcase classname="example.com/shop/cart" name="TestTable/good" time="0.000000"></testcase>
	</testsuite>
	<testsuite tests="0" failures="0" time="0.000000" name="example.com/shop/empty" timestamp="2026-12-25T16:28:38Z">
		<properties>
		</properties>
	</testsuite>
	<testsuite tests="2" failures="1" time="0.008000" name="example.com/shop/panics" timestamp="2026-12-25T16:28:38Z">
		<properties>
		</properties>
		<testcase classname="example.com/shop/panics" name="TestPanic" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestPanic&#xA;--- FAIL: TestPanic (0.00s)&#xA;panic: boom [recovered, repanicked]&#xA;&#xA;goroutine 6 [running]:&#xA;testing.tRunner.func1.2({0x550fc0, 0x5945a0})&#xA;&#x9;testing/testing.go:1974 +0x232&#xA;testing.tRunner.func1()&#xA;&#x9;testing/testing.go:1977 +0x349&#xA;panic({0x550fc0?, 0x5945a0?})&#xA;&#x9;runtime/panic.go:860 +0x13a&#xA;example.com/shop/panics.TestPanic(0x2a3a68c12488?)&#xA;&#x9;example.com/shop/panics/p_test.go:9 +0x25&#xA;testing.tRunner(0x2a3a68c12488, 0x592e58)&#xA;&#x9;testing/testing.go:2036 +0xea&#xA;created by testing.(*T).Run in goroutine 1&#xA;&#x9;testing/testing.go:2101 +0x4c5&#xA;</failure>
		</testcase>
		<testcase classname="example.com/shop/panics" name="TestFine" time="0.000000"></testcase>
	</testsuite>
</testsuites>