# Completion of ingot, for fish.
function __ingot_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~' $HOME -- $words[1])
    command -q -- $program; or return
    # The answer's first line is its kind, and each other line is a word with its description behind a tab.
    set -l answer (command $program __complete (string join ' ' -- (string escape -- $words "$current")) 2>/dev/null)
    # In a word such as --flag=value, the choices stand only for the value.
    set -l flag (string match -r -- '^-[^=]*=' "$current")
    set -l value (string replace -r -- '^-[^=]*=' '' "$current")
    set -l choices $answer[2..]
    switch "$answer[1]"
        case files
            set choices (__fish_complete_path "$value")
        case folders
            set choices (__fish_complete_directories "$value" '')
    end
    string join \n -- "$flag"$choices
end
complete -c ingot -f -a '(__ingot_complete)'
