# Turns a page into HTML. The first line is the title, and [name] links to a page.
{
	gsub(/&/, "\\&amp;")
	gsub(/</, "\\&lt;")
	while (match($0, /\[[a-z]+\]/)) {
		name = substr($0, RSTART + 1, RLENGTH - 2)
		$0 = substr($0, 1, RSTART - 1) "<a href=\"" name ".html\">" name "</a>" substr($0, RSTART + RLENGTH)
	}
}
NR == 1 { print "<!doctype html>\n<title>" $0 "</title>\n<h1>" $0 "</h1>"; next }
NF { print "<p>" $0 "</p>" }
