# Completion of ingot, for bash.
_ingot() {
	local kind word
	COMPREPLY=()
	{
		read -r kind
		while IFS= read -r word; do COMPREPLY+=("$word"); done
	} < <("${1/#\~/$HOME}" __complete "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null)
	# The bash of macOS has no compopt.
	case $kind in
	files) compopt -o default 2>/dev/null ;;
	folders) compopt -o dirnames 2>/dev/null ;;
	esac
	return 0
}
complete -F _ingot ingot
