. /dev/ingot-step
exec >/dev/ingot-pipe/out 2>&1
export INGOT_ENV=/dev/ingot/env INGOT_OUTPUT=/dev/ingot/output
: >$INGOT_ENV
: >$INGOT_OUTPUT
_ingot_cancel=/dev/ingot-pipe/cancel
_ingot_counters() (
	PATH=/bin:/usr/bin:$PATH
	cat /proc/net/netstat /proc/net/dev /proc/net/dev_snmp6/lo 2>/dev/null
	echo end
)
_ingot_alone() {
	while read -r address rest; do
		case " IP $_ingot_services " in *" $address "*) ;; *) return 1 ;; esac
	done </proc/net/arp
}
_ingot_end() {
	[ $_ingot_watch != neighbours ] || [ -e /dev/ingot/stranger ] || ! _ingot_alone || _ingot_network=alone
	kill -KILL -1 2>/dev/null
	PATH=/bin:/usr/bin:$PATH
	for _ingot_file in /dev/ingot-cache/*/meta; do
		[ $1 != 0 ] || echo "$_ingot_self" >"$_ingot_file/last"
		[ $1 != 0 ] || [ $_ingot_secrets = true ] || rm -f "$_ingot_file/writing.$_ingot_self"
	done 2>/dev/null
	printf %s "$_ingot_mark$1$_ingot_mark"
	for _ingot_file in /dev/ingot/env /dev/ingot/output; do
		[ -f $_ingot_file ] && cat $_ingot_file
		printf %s "$_ingot_mark"
	done
	printf '%s\n' "$_ingot_network"
	[ $_ingot_watch != counters ] || { _ingot_counters; _ingot_counters; }
	printf %s "$_ingot_mark"
	exit 0
}
trap '_ingot_end $?' EXIT
printf %s "$_ingot_mark"
_ingot_network=
case $_ingot_watch in
counters) _ingot_network=$(_ingot_counters) ;;
neighbours)
	(
		PATH=/bin:/usr/bin:$PATH
		while _ingot_alone && sleep 2; do :; done
		: >/dev/ingot/stranger
	) >/dev/null 2>&1 &
	;;
esac
[ ! -d /dev/ingot-cache ] || (
	PATH=/bin:/usr/bin:$PATH
	for meta in /dev/ingot-cache/*/meta; do [ ! -e "$meta/exposed" ] || _ingot_exposed=true; done
	for meta in /dev/ingot-cache/*/meta; do [ $_ingot_exposed = false ] || [ -e "$meta/exposed" ] || : >"$meta/exposed" || exit; done
	for meta in /dev/ingot-cache/*/meta; do : >"$meta/writing.$_ingot_self" || exit; done
	touch -d '2000-01-03 00:00:00' /dev/shm/.delivered || exit
	set -- ! -newer /dev/shm/.delivered
	for meta in /dev/ingot-cache/*/meta; do
		read -r last 2>/dev/null <"$meta/last" && [ "$last" = "$_ingot_after" ] || set --
		rm -f "$meta/last"
	done
	: >/dev/shm/.now
	[ ! -d /workspace ] || _ingot_find -type f "$@" -exec touch -c -r /dev/shm/.now {} +
) || { echo "ingot: on this host, a job with caches needs find and touch, and a workspace that its user owns"; exit 125; }
