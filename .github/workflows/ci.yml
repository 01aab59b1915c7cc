name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        binding: [pyqt6]
        include:
          - { os: ubuntu-latest, binding: pyside6 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    env:
      ZIBNET_RUNTIME: int8 # the macOS runners report a GPU that cannot be used
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: pyvista/setup-headless-display-action@v5
        with:
          qt: true
      - run: pip install . --group test "napari[${{ matrix.binding }}]"
      - run: pytest
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: pip install -e ".[all]" --group dev
      - run: ruff check . && ruff format --check . && mypy && lint-imports
      - run: zensical build --strict
