# Completion of ingot, for bash.
_ingot() {
	local kind word
	COMPREPLY=()
	# The answer's first line is its kind, and each other line is a text to insert.
	{
		read -r kind
		while IFS= read -r word; do COMPREPLY+=("$word"); done
	} < <("${1/#\~/$HOME}" __complete "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null)
	# Paths are left to bash. Errors are hidden, since the bash of macOS has no compopt.
	case $kind in
	files) compopt -o default 2>/dev/null ;;
	folders) compopt -o dirnames 2>/dev/null ;;
	esac
	return 0
}
complete -F _ingot ingot
