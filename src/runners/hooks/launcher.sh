#!/bin/sh
# Stands on PATH under a program's name. It sets the variable of nano's hook again, which the
# oracle's command may have replaced, and then runs the real program.
folder=${0%/*}
# shellcheck source=/dev/null
[ -z "${NANO_REPORTS-}" ] || . "$folder/../variables.sh"
without_folder=${PATH%%"$folder:"*}${PATH#*"$folder:"}
# A version manager may look its program up on PATH again, and find this file.
export NANO_LAUNCHES="${NANO_LAUNCHES-}x"
[ ${#NANO_LAUNCHES} -lt 8 ] || PATH=$without_folder
exec "$(PATH=$without_folder command -v "${0##*/}")" "$@"
