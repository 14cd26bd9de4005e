# shellcheck shell=bash disable=SC2016,SC2064
# Prepares the script in $2 to run as under `set -eo pipefail`, and closes the ways in which those
# options alone let a failure pass. It keeps to the syntax of bash 3.2, which macOS has.

# `set -e` overlooks a line such as `make && make test` or `! grep x`, so this runs after each line at
# the top level. It takes the line's kind, whether it is the last, its status, and those of its pipeline.
landgate_line_ended() {
    local kind=$1 is_last=$2 status=$3
    shift 3
    if [[ $- != *e* ]]; then
        return "$status"
    elif ((status == 0)) && [[ $kind != negated ]]; then
        return 0
    fi
    # A condition may be false, but it must not excuse a search that never ran.
    while (($# > 0)); do
        if (($1 == 126 || $1 == 127 || ($# > 1 && $1 > 1))); then
            exit "$1"
        fi
        shift
    done
    if ((status == 0)); then
        return 0
    elif ((is_last)) || [[ $kind == negated ]]; then
        exit "$status"
    fi
    # `test -e x && y` and `x && exit` are the short form of an `if`.
    case "$kind $landgate_command" in
    'exits '* | 'plain test '* | 'plain ['* | 'plain (('* | 'plain grep '* | 'plain command -v '*) ;;
    *) exit "$status" ;;
    esac
}

# In `! git diff | grep -q x`, grep stops at its first match, git fails to write the rest, and `!`
# turns that into a pass. So this runs before every command, and ends the script if a condition has
# hidden that the last command of a pipeline succeeded. It takes the status so far, and the pipeline's.
landgate_before_command() {
    local status=$1 sigpipe=141
    shift
    if [[ ${FUNCNAME[1]-} == landgate_line_ended ]]; then
        return 0
    elif [[ $BASH_COMMAND != landgate_line_ended* ]]; then
        landgate_command=$BASH_COMMAND
    fi
    # No command follows the last one of a subshell, which also inherits no trap for its exit.
    if ((BASH_SUBSHELL > landgate_depth)); then
        landgate_depth=$BASH_SUBSHELL
        trap "$landgate_trap" EXIT
    fi
    if (($# < 2)) || [[ ${!#} != 0 || $- != *e* || ! -o pipefail ]]; then
        return 0
    elif [[ $BASH_COMMAND == true || $BASH_COMMAND == : ]]; then
        return 0
    fi
    while (($# > 1)); do
        if (($1 == sigpipe || ($1 != 0 && status == 0))); then
            exit "$1"
        fi
        shift
    done
}

# Writes the script to `landgate_script`, with a call of `landgate_line_ended` after each command at
# the top level. The call goes at the start of the next command's line, which keeps the line numbers.
landgate_prepare() {
    local line command='' kind=''
    local blank='^[[:space:]]*(#|$)' negated='^[[:space:]]*![[:space:]]' exits='&&[[:space:]]*exit'
    local statuses='$? "${PIPESTATUS[@]}"; } 2>/dev/null; '
    landgate_script=''
    while IFS= read -r line; do
        if [[ -z $command && $line =~ $blank ]]; then
            landgate_script+=$'\n'
            continue
        fi
        command+=$line$'\n'
        # bash's own parser tells whether the command goes on in the next line.
        if [[ $command != "$1" ]] && ! (shopt -s extglob && eval $'f() { :\n'"$command}") 2>/dev/null; then
            continue
        fi
        landgate_script+=${kind:+"{ landgate_line_ended $kind 0 $statuses"}$command
        kind=plain
        if [[ $command =~ $exits ]]; then
            kind=exits
        elif [[ $command =~ $negated && $command != *'&&'* && $command != *'||'* ]]; then
            kind=negated
        fi
        command=''
    done < <(printf %s "$1")
    landgate_script+=$'\n'${kind:+"{ landgate_line_ended $kind 1 $statuses"}$command
}

landgate_prepare "$2"$'\n'
set --
shopt -s inherit_errexit 2>/dev/null
landgate_depth=0
landgate_trap='{ landgate_before_command $? "${PIPESTATUS[@]}"; } 2>/dev/null'
trap "$landgate_trap" DEBUG RETURN
set -o errexit -o pipefail -o functrace
