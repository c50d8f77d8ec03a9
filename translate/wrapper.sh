exec 2>&1
_ingot_limit=$INGOT_TIMEOUT _ingot_self=${1##*:} _ingot_script=$2 _ingot_late=
unset INGOT_TIMEOUT
shift 2
if [ $# = 0 ]; then
	if command -v bash >/dev/null; then set -- bash -eo pipefail; else set -- /bin/sh -e; fi
fi
command -v "$1" >/dev/null || { echo "ingot: the image has no $1, which shell: names"; exit 127; }
for _ingot_last; do :; done
case $_ingot_last in
-c | -[!-]*c) set -- "$@" "$_ingot_script" ;;
*) printf '%s\n' "$_ingot_script" >/dev/shm/.step && set -- "$@" /dev/shm/.step || exit 125 ;;
esac
trap '_ingot_late=1' USR1
_ingot_stop() {
	kill -USR1 1
	kill -TERM -1
	n=0
	while [ $n -lt 50 ] && kill -0 -1; do sleep 0.1; n=$((n + 1)); done
	kill -KILL -1
	exit
}
(
	PATH=/bin:/usr/bin:$PATH
	sleep "$_ingot_limit" && _ingot_stop
) >/dev/null 2>&1 &
_ingot_timer=$!
(
	PATH=/bin:/usr/bin:$PATH
	while read -r name; do
		[ "$name" != "$_ingot_self" ] || _ingot_stop
	done <"${_ingot_cancel:-/dev/ingot/cancel}"
) >/dev/null 2>&1 &
[ -n "$_ingot_late" ] || { :; (exec "$@" 2>&1); } 2>/dev/shm/.end
_ingot_code=$?
if [ -n "$_ingot_late" ]; then
	wait
	exit 124
fi
[ ! -s /dev/shm/.end ] || ! read -r _ingot_words </dev/shm/.end || echo "$_ingot_words"
[ ! -w /dev/ingot/leftovers ] || for _ingot_process in /proc/[0-9]*; do
	read -r _ingot_words <"$_ingot_process/stat" || continue
	case ${_ingot_process#/proc/} in "$_ingot_timer" | "$!") continue ;; esac
	case ${_ingot_words##*) } in
	[!Z]" 1 "*)
		kill -STOP -1
		echo left
		PATH=/bin:/usr/bin:$PATH ls -l /proc/[0-9]*/fd
		break
		;;
	esac
done >/dev/ingot/leftovers 2>/dev/null
exit $_ingot_code
