#compdef ingot
# Completion of ingot, for zsh.
_ingot() {
	local line
	local -a answer choices
	answer=("${(@f)$("${${(Q)words[1]}/#\~/$HOME}" __complete "${words[1,CURRENT-1]} ${(q)PREFIX}" 2>/dev/null)}")
	[[ $PREFIX == -*=* ]] && compset -P 1 '*='
	case $answer[1] in
	files) _files ;;
	folders) _files -/ ;;
	*)
		for line in "${(@)answer[2,-1]}"; do
			line=${${line//\\/\\\\}//:/\\:}
			choices+=("${line/$'\t'/:}")
		done
		_describe ingot choices
		;;
	esac
}
# From a folder of $fpath, this file is the function's first call.
if [[ $funcstack[1] == _ingot ]]; then
	_ingot "$@"
else
	compdef _ingot ingot
fi
