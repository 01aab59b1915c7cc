# Sourced by demo.sh and test.sh, from the repository's root: installs everything into .venv.
. scripts/interpreter.sh
python=$(find_interpreter)
if command -v apt-get >/dev/null; then
  # The system libraries of Qt and OpenGL, and a virtual display for the tests.
  packages="xvfb libegl1 libgl1 libgl1-mesa-dri libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1
    libxcb-shape0 libxcb-xinerama0 libxcb-image0 libxcb-render-util0 libdbus-1-3 libfontconfig1 fonts-dejavu-core"
  "$python" -c "import ensurepip" 2>/dev/null || packages="$packages python$(get_version "$python")-venv"
  if ! dpkg -s $packages >/dev/null 2>&1; then
    echo "Installing system packages:" $packages
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -qq && $sudo apt-get install -y -qq $packages
  fi
fi
ensure_venv "$python"
. .venv/bin/activate
python -m pip install --quiet --editable ".[all]" $pip_options
