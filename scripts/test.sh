#!/bin/sh
set -e
cd "$(dirname "$0")/.."
pip_options="--group test"
. scripts/setup.sh
# On a real display, the windows of two workers would compete for the keyboard focus.
[ "$(uname)" = Linux ] && command -v Xvfb >/dev/null || exec pytest "$@"
unset DISPLAY
exec pytest -n 2 --dist worksteal "$@"
