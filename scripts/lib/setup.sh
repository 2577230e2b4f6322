# Gets what a build needs, configures the build folder, and compiles.
# shellcheck shell=bash

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
source "$root/scripts/lib/debian.sh"
source "$root/scripts/lib/fetch.sh"

PATH=$deps/bin:$PATH

mapfile -t debian_packages < <(awk -F ' *[|] *' '!/^#/ && $3 { print $3 }' "$root/scripts/lib/libraries.txt")
debian_packages+=(cmake ninja-build openmpi-bin python3-pytest python3-h5py python3-numpy python3-mpi4py python3-venv)

# The value of a variable in the build folder's CMake cache.
cached() {
  sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt" 2>/dev/null || true
}

# Prints a Python that can run the end-to-end tests, if there is one.
test_python() {
  local python
  for python in "$(cached SHOAL_PYTHON)" "$deps/tools/bin/python" /usr/bin/python3 "$(command -v python3)"; do
    if "$python" -c 'import sys, h5py, numpy, pytest; sys.exit(sys.version_info < (3, 10))' &>/dev/null; then
      echo "$python"
      return
    fi
  done
}

has_build_tools() {
  have ninja && have cmake && printf '3.25\n%s\n' "$(cmake --version | awk 'NR == 1 { print $3 }')" | sort -VC
}

# Through apt-get where that is possible. Elsewhere only the programs are fetched here; whether libraries are
# missing shows when CMake looks for them.
install_packages() {
  mkdir -p "$build" || die "cannot create $build. SHOAL_BUILD_DIR names another build folder."
  if [[ ! -d $deps/bin ]] && debian_install "${debian_packages[@]}"; then
    has_build_tools || fetch_tools
    return
  fi
  local advice="Load your site's module, or have these Debian packages installed: ${debian_packages[*]}"
  [[ -n ${CXX:-} ]] || have c++ || die "found no C++ compiler, and cannot install one. $advice"
  [[ -n ${MPI_HOME:-} ]] || have mpicc || have srun || die "found no MPI, and cannot install one. $advice"
  has_build_tools || fetch_tools
}

install_python() {
  [[ -n $(test_python) ]] || fetch_tools
}

# The tests of several hosts make them of network namespaces, and skip where they cannot.
install_network_tools() {
  have ip || debian_install iproute2 || true
}

# Wheels are fetched with the tests' Python, which can then import them too.
install_pip() {
  install_python
  if ! "$(test_python)" -m pip --version &>/dev/null && ! "$(test_python)" -c 'import ensurepip' &>/dev/null; then
    debian_install python3-venv || fetch_tools
  fi
}

install_arrow() {
  install_pip
  fetch_arrow "$(test_python)"
}

install_nanobind() {
  install_pip
  fetch_nanobind "$(test_python)"
}

can_build_package() {
  "$(test_python)" -c '
import os, sys, sysconfig
sys.exit(sys.version_info < (3, 11) or not os.path.exists(sysconfig.get_path("include") + "/Python.h"))'
}

# For the Python package and the tests of installing it.
install_package_tools() {
  if [[ $(cached SHOAL_PYTHON_PACKAGE) == OFF || $(cached SHOAL_SANITIZE) == ON ]] || ! can_build_package; then
    return
  fi
  if ! PYTHONPATH=$deps/nanobind "$(test_python)" -c 'import nanobind, nanobind_backend' &>/dev/null; then
    (install_nanobind) || return 1
  fi
  fetch_wheels "$(test_python)"
}

# The tests write their Parquet files with pyarrow, whichever Arrow the program links.
install_pyarrow() {
  PYTHONPATH=$deps/arrow${PYTHONPATH:+:$PYTHONPATH} "$(test_python)" -c 'import pyarrow.parquet' &>/dev/null ||
    install_arrow
}

# run_cmake FOLDER [CMAKE_ARGUMENT]...
run_cmake() {
  local folder=$1 python
  shift
  local arguments=(-S "$root" -B "$folder" -G Ninja -U SHOAL_MISSING "-DCMAKE_IGNORE_PREFIX_PATH=$deps/tools")
  python=$(test_python)
  if [[ -n $python ]]; then
    arguments+=("-DSHOAL_PYTHON=$python")
  fi
  if [[ -e $deps/libraries/complete ]]; then
    arguments+=("-DSHOAL_FETCHED_LIBRARIES=$deps/libraries")
  fi
  if [[ -d $deps/arrow/pyarrow ]]; then
    arguments+=("-DSHOAL_FETCHED_ARROW=$deps/arrow")
  fi
  if [[ -d $deps/nanobind/nanobind ]]; then
    arguments+=("-DSHOAL_FETCHED_NANOBIND=$deps/nanobind")
  fi
  mkdir -p "$folder"
  cmake "${arguments[@]}" "$@" &>"$folder/configure.log"
}

lacks() {
  [[ ";$(cached SHOAL_MISSING);" == *";$1;"* ]]
}

# Sets the caller's `python` to one that can install wheels.
choose_pip_python() {
  python=python3
  if ! python3 -m pip --version &>/dev/null; then
    debian_install python3-venv || fetch_tools
    python=$(test_python)
  fi
}

install_cutlass() {
  local python
  choose_pip_python
  fetch_cutlass "$python"
}

install_nccl() {
  local python cuda_major
  choose_pip_python
  cuda_major=$("$(cached CMAKE_CUDA_COMPILER)" --version | sed -n 's/.*release \([0-9]*\).*/\1/p')
  fetch_nccl "$python" "$cuda_major"
}

# configure [CMAKE_ARGUMENT]...
configure() {
  if ! run_cmake "$build" "$@"; then
    lacks libraries || lacks arrow || lacks nccl || lacks nanobind || configure_failed "$build"
    if lacks libraries; then
      fetch_tools
      fetch_libraries
      # Forget the libraries that were found elsewhere: the fetched headers would hide theirs.
      set -- --fresh "$@"
    fi
    if lacks arrow; then
      install_arrow
    fi
    if lacks nccl; then
      install_nccl
    fi
    if lacks nanobind; then
      install_nanobind || die "could not fetch nanobind. -DSHOAL_PYTHON_PACKAGE=OFF does without it."
    fi
    run_cmake "$build" "$@" || configure_failed "$build"
  fi
  # In a subshell, since the build can do without.
  if lacks cutlass && (install_cutlass); then
    run_cmake "$build" "$@" || configure_failed "$build"
  fi
  rm -rf "$deps/cache"
  sed -n 's/^-- \(Shoal builds\)/\1/p' "$build/configure.log" >&2
}

configure_failed() {
  cat "$1/configure.log" >&2
  die "CMake could not configure $1; docs/building.md says how each dependency is found"
}

# lend_openmp_header FOLDER
# Lends clang GCC's omp.h, less an attribute that it rejects: LLVM's own can be installed for one version only.
lend_openmp_header() {
  [[ ! -e $1/omp.h ]] || return 0
  mkdir -p "$1"
  sed 's/__malloc__ (omp_free)/__malloc__/' "$(g++ -print-file-name=include/omp.h)" >"$1/omp.h"
}

# compile TARGET
compile() {
  cmake --build "$build" --parallel "$(parallel_jobs)" --target "$1" >&2 || die "the build failed"
}
