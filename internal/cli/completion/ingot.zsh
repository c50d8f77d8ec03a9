#compdef ingot
# Completion of ingot, for zsh.
_ingot() {
	local line
	local -a answer choices
	# The answer's first line is its kind, and each other line is a word with its description behind a tab.
	answer=("${(@f)$("${${(Q)words[1]}/#\~/$HOME}" __complete "${words[1,CURRENT-1]} ${(q)PREFIX}" 2>/dev/null)}")
	# In a word such as --flag=value, the choices stand only for the value.
	[[ $PREFIX == -*=* ]] && compset -P 1 '*='
	case $answer[1] in
	files) _files ;;
	folders) _files -/ ;;
	*)
		# _describe takes WORD:DESCRIPTION, so colons and backslashes are escaped.
		for line in "${(@)answer[2,-1]}"; do
			line=${${line//\\/\\\\}//:/\\:}
			choices+=("${line/$'\t'/:}")
		done
		_describe ingot choices
		;;
	esac
}
# If zsh loads this file from a folder of $fpath, it runs the file as the first call of _ingot, which must complete.
if [[ $funcstack[1] == _ingot ]]; then
	_ingot "$@"
else
	compdef _ingot ingot
fi
