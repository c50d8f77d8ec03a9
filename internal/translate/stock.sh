. /dev/ingot-step
exec >/dev/ingot-pipe/out 2>&1
export INGOT_ENV=/dev/ingot/env INGOT_OUTPUT=/dev/ingot/output
: >$INGOT_ENV
: >$INGOT_OUTPUT
_ingot_end() {
	kill -KILL -1 2>/dev/null
	PATH=/bin:/usr/bin:$PATH
	for _ingot_file in /dev/ingot-cache/*/meta; do echo "$_ingot_self" >"$_ingot_file/last"; done 2>/dev/null
	printf %s "$_ingot_mark$1$_ingot_mark"
	for _ingot_file in /dev/ingot/env /dev/ingot/output; do
		[ -f $_ingot_file ] && cat $_ingot_file
		printf %s "$_ingot_mark"
	done
	exit 0
}
trap '_ingot_end $?' EXIT
printf %s "$_ingot_mark"
[ ! -d /dev/ingot-cache ] || (
	PATH=/bin:/usr/bin:$PATH
	for meta in /dev/ingot-cache/*/meta; do [ ! -e "$meta/exposed" ] || _ingot_exposed=true; done
	for meta in /dev/ingot-cache/*/meta; do [ $_ingot_exposed = false ] || [ -e "$meta/exposed" ] || : >"$meta/exposed" || exit; done
	touch -d '2000-01-03 00:00:00' /dev/shm/.delivered || exit
	set -- ! -newer /dev/shm/.delivered
	for meta in /dev/ingot-cache/*/meta; do
		read -r last 2>/dev/null <"$meta/last" && [ "$last" = "$_ingot_after" ] || set --
		rm -f "$meta/last"
	done
	: >/dev/shm/.now
	[ ! -d /workspace ] || _ingot_find -type f "$@" -exec touch -c -r /dev/shm/.now {} +
) || { echo "ingot: on this host, a job with caches needs find and touch, and a workspace that its user owns"; exit 125; }
