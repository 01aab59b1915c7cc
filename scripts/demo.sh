#!/bin/sh
set -e
cd "$(dirname "$0")/.."
pip_options=
. scripts/setup.sh
exec zibnet demo "$@"
