# Fetches packages into the build folder, with no need for root.
# shellcheck shell=bash disable=SC2154

# run_pip PYTHON COMMAND ARGUMENT...
run_pip() {
  local python=$1 command=$2
  shift 2
  if ! "$python" -m pip --version &>/dev/null; then
    quietly "$python" -m venv "$deps/pip" || return 1
    python=$deps/pip/bin/python
  fi
  quietly "$python" -m pip "$command" --no-cache-dir --only-binary :all: "$@"
}

# pip_install PYTHON FOLDER ARGUMENT...
pip_install() {
  run_pip "$1" install --upgrade --target "$2" "${@:3}"
}

# conda_create FOLDER PACKAGE...: with the conda client at hand, or else with rattler, the library form of one.
conda_create() {
  local folder=$1 client
  shift
  say "fetching $* from conda-forge into $folder"
  rm -rf "$folder"
  # A cache in the build folder spares the home folder, whose quota is small on clusters.
  local -x CONDA_PKGS_DIRS=$deps/cache
  for client in micromamba "${MAMBA_EXE:-mamba}" "${CONDA_EXE:-conda}"; do
    if have "$client"; then
      quietly "$client" create --yes --prefix "$folder" --override-channels --channel conda-forge "$@"
      return
    fi
  done
  if [[ ! -d $deps/rattler/rattler ]] && ! pip_install python3 "$deps/rattler" 'py-rattler~=0.28.0'; then
    say "that needs micromamba, mamba or conda, or else a recent python3 with pip"
    return 1
  fi
  PYTHONPATH=$deps/rattler quietly python3 "$root/scripts/lib/conda_create.py" "$folder" "$CONDA_PKGS_DIRS" "$@"
}

# The programs live apart from the libraries, since they bring an HDF5, a libcurl and more that must not stand
# in for the site's. For the same reason only three of them go on the PATH.
fetch_tools() {
  if [[ ! -d $deps/bin ]]; then
    conda_create "$deps/tools" 'cmake>=3.25' ninja python=3.12 pip pytest h5py numpy ||
      die "could not fetch the build tools. The first build needs the network: run it on a login node."
    mkdir "$deps/bin"
    ln -s ../tools/bin/{cmake,ctest,ninja} "$deps/bin"
    hash -r
  fi
}

fetch_libraries() {
  conda_create "$deps/libraries" fmt=9 tomlplusplus=3 cli11=2 nlohmann_json=3 fast_float xxhash zlib \
    liblzma-devel zstd 'openblas * openmp*' libhwy gtest gmock ||
    die "could not fetch the libraries. The first build needs the network: run it on a login node."
  # This name leads to LLVM's OpenMP. Without it, OpenBLAS and Shoal share the compiler's own.
  rm -f "$deps/libraries/lib/libgomp.so.1"
  touch "$deps/libraries/complete"
}

# fetch_nccl PYTHON CUDA_MAJOR_VERSION
fetch_nccl() {
  say "CUDA is here but NCCL is not: fetching NVIDIA's wheel into $deps/nccl"
  pip_install "$1" "$deps/nccl" --no-deps "nvidia-nccl-cu$2" ||
    die "could not fetch NCCL. Set NCCL_HOME to an install, or run scripts/build -DSHOAL_CUDA=OFF."
  ln -sf libnccl.so.2 "$deps/nccl/nvidia/nccl/lib/libnccl.so"
}

# fetch_cutlass PYTHON: the wheel holds the headers.
fetch_cutlass() {
  say "fetching CUTLASS's wheel into $deps/cutlass"
  pip_install "$1" "$deps/cutlass" --no-deps nvidia-cutlass==4.2.0.0
}

# fetch_arrow PYTHON: the wheel holds the C++ libraries and their headers. ShoalArrow.cmake, libraries.txt and
# pyproject.toml name its version too.
fetch_arrow() {
  say "fetching Apache Arrow's wheel into $deps/arrow"
  pip_install "$1" "$deps/arrow" --no-deps pyarrow==25.0.1 ||
    die "could not fetch Apache Arrow. The first build needs the network: run it on a login node."
}

# The tests can do without the next two, so a node with no network gives up soon.
impatient=(--retries 1 --timeout 20)

# fetch_nanobind PYTHON
fetch_nanobind() {
  say "fetching nanobind into $deps/nanobind"
  pip_install "$1" "$deps/nanobind" "${impatient[@]}" nanobind==3.1.0 nanobind-backend==1.0.0
}

# fetch_wheels PYTHON: all that pip needs to build and install Shoal, so that tests/install needs no network.
fetch_wheels() {
  local wanted
  wanted=$("$1" "$root/scripts/lib/wheel_requirements.py" "$root/pyproject.toml")
  if [[ $(cat "$deps/wheels/requirements.txt" 2>/dev/null) == "$wanted" ]]; then
    return
  fi
  say "fetching the wheels that installing Shoal needs into $deps/wheels"
  rm -rf "$deps/wheels"
  run_pip "$1" download "${impatient[@]}" --dest "$deps/wheels" --requirement <(echo "$wanted") &&
    echo "$wanted" >"$deps/wheels/requirements.txt"
}
