# shellcheck shell=bash
# What the scripts beside this file, and .ci/run, need in order to start from a Debian that has
# only GCC 16 and CMake 4.4.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

cache=${XDG_CACHE_HOME:-$HOME/.cache}/trestle
export TRESTLE_REFERENCES=${TRESTLE_REFERENCES:-$cache}

# These take effect when a build folder is first configured. With them, a checkout in any other
# folder hits the same ccache entries.
use_ninja_and_ccache() {
  if command -v ninja >/dev/null; then export CMAKE_GENERATOR=Ninja; fi
  if command -v ccache >/dev/null; then export CMAKE_CXX_COMPILER_LAUNCHER=ccache; fi
  export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
  export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian. Going on as if these, or their like, were installed: $*" >&2
    return
  fi
  local missing=() sudo=() package
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  echo "Installing ${missing[*]}"
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

install_build_packages() {
  install_packages ninja-build ccache libabsl-dev libprotobuf-dev protobuf-compiler \
    libprotozero-dev libxxhash-dev libfmt-dev libcli11-dev "$@"
  use_ninja_and_ccache
}

install_test_packages() {
  install_build_packages libgtest-dev libgmock-dev libbenchmark-dev graphviz git "$@"
}

find_conda() {
  type -P micromamba || type -P conda || echo "${MAMBA_EXE:-${CONDA_EXE:-}}"
}

# conda_environment FOLDER PROGRAM PACKAGE...: installs the packages, unless the program is there.
# Returns 2 if there is nothing to install them with.
conda_environment() {
  local folder=$1 program=$2 verb=create conda
  shift 2
  [[ ! -x $folder/bin/$program ]] || return 0
  conda=$(find_conda)
  [[ -n $conda ]] || return 2
  [[ ! -d $folder/conda-meta ]] || verb=install
  echo "Installing $* in $folder"
  "$conda" "$verb" -y -q -p "$folder" --override-channels -c conda-forge "$@" || exit 1
}

# TensorFlow, which says what is right, and jaxlib, whose XLA runs the HLO.
install_references() {
  conda_environment "$TRESTLE_REFERENCES/tf" pytest \
    python=3.12 tensorflow-cpu=2.19.1 'libtensorflow_cc=2.19.1=cpu*' pytest &&
    conda_environment "$TRESTLE_REFERENCES/jax" python python=3.12 'jaxlib=0.10.2=cpu*' jax=0.10.2
}

# configure_with_tensorflow [FLAG...]: lets build/ make what links TensorFlow's libraries.
configure_with_tensorflow() {
  install_packages llvm-19-dev
  install_references || {
    echo "TensorFlow comes from conda-forge, and neither micromamba nor conda is installed." >&2
    exit 1
  }
  cmake -S . -B build -DTRESTLE_TENSORFLOW_PYTHON="$TRESTLE_REFERENCES/tf/bin/python" "$@"
}

install_linters() {
  install_packages clang-format-22 clang-tidy-22 clangd-22 python3
  conda_environment "$cache/lint" mypy ruff=0.16.9 mypy=2.3.0
}
