# Functions that choose the Python interpreter and create .venv with it. Sourced from the repository's root.

get_version() {
  "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null
}

# Prints the real path of the interpreter's base executable, which is the same inside and outside a venv.
get_base_executable() {
  "$1" -c 'import os, sys; print(os.path.realpath(sys._base_executable))' 2>/dev/null
}

# Prints the path of the interpreter named in .python-version, or else of a newer python3.
find_interpreter() (
  required_version=$(tr -d '[:space:]' <.python-version)
  IFS=:
  # Every match on PATH is run: a pyenv shim can exist, fail, and hide a working interpreter. A shim also fails when
  # .python-version names a version that pyenv lacks, so it is run from the root directory too.
  for name in "python$required_version" python3; do
    for directory in $PATH; do
      for working_directory in . /; do
        version=$(cd "$working_directory" && get_version "$directory/$name") || continue
        if [ "${version%.*}" = 3 ] && [ "${version#*.}" -ge "${required_version#*.}" ]; then
          cd "$working_directory" && get_base_executable "$directory/$name" && exit 0
        fi
      done
    done
  done
  echo "napari-zibnet needs Python $required_version or newer, but PATH has no working python$required_version," \
    "and no python3 that is new enough. Install Python $required_version, and run this script again." >&2
  exit 1
)

# Creates .venv with the given interpreter, replacing one that is incomplete or was made with another.
ensure_venv() {
  if [ ! -x .venv/bin/pip ] || [ "$(get_base_executable .venv/bin/python)" != "$1" ]; then
    [ ! -e .venv ] || echo "Replacing .venv with one for $1"
    rm -rf .venv
    "$1" -m venv .venv
  fi
}
