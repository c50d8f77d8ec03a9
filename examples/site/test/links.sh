# Checks that each link in a folder of pages leads to a page, and writes a JUnit report.
site=$1 report=$2 status=0

echo '<testsuite name="links">' >"$report"
for page in "$site"/*.html; do
	for target in $(grep -o 'href="[^"]*"' "$page" | cut -d '"' -f 2); do
		echo "<testcase classname=\"${page##*/}\" name=\"links to $target\">" >>"$report"
		if [ -f "$site/$target" ]; then
			echo "ok      ${page##*/} -> $target"
		else
			echo "broken  ${page##*/} -> $target"
			echo '<failure message="there is no such page"/>' >>"$report"
			status=1
		fi
		echo '</testcase>' >>"$report"
	done
done
echo '</testsuite>' >>"$report"
exit $status
