# Finds each dependency and wraps it in a deps:: target.

function(shoal_dependency name)
  add_library(deps::${name} INTERFACE IMPORTED)
  target_link_libraries(deps::${name} INTERFACE ${ARGN})
endfunction()

# These three find a dependency, or else add its name to the list `missing`.
macro(shoal_find_package name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    list(APPEND missing ${name})
  endif()
endmacro()

# Further arguments are prefixes to look in. Environment modules announce theirs in CPATH and the like.
# Debian keeps each threading variant of OpenBLAS in a folder of its own; only one shares our threads.
macro(shoal_find_header name header)
  find_path(${name}_INCLUDE_DIR ${header} HINTS ${ARGN} ENV CPATH
            PATH_SUFFIXES include openblas-openmp openblas)
  shoal_dependency(${name})
  if(${name}_INCLUDE_DIR)
    target_include_directories(deps::${name} INTERFACE ${${name}_INCLUDE_DIR})
  else()
    list(APPEND missing ${name})
  endif()
endmacro()

macro(shoal_find_library name header library)
  shoal_find_header(${name} ${header} ${ARGN})
  find_library(${name}_LIBRARY ${library} HINTS ${ARGN} ENV LIBRARY_PATH ENV LD_LIBRARY_PATH
               PATH_SUFFIXES lib lib64 openblas-openmp)
  if(${name}_LIBRARY)
    target_link_libraries(deps::${name} INTERFACE ${${name}_LIBRARY})
  else()
    list(APPEND missing ${name})
  endif()
endmacro()

# What scripts/build fetched was built against a newer libstdc++, which lies beside it and serves our code
# too. An RPATH, unlike a RUNPATH, is searched before the older one that a compiler's module puts on
# LD_LIBRARY_PATH.
if(SHOAL_FETCHED_LIBRARIES)
  list(PREPEND CMAKE_PREFIX_PATH ${SHOAL_FETCHED_LIBRARIES})
  list(PREPEND CMAKE_BUILD_RPATH ${SHOAL_FETCHED_LIBRARIES}/lib)
  link_directories(${SHOAL_FETCHED_LIBRARIES}/lib)
  add_link_options(LINKER:--disable-new-dtags)
  file(GLOB fetched_libraries ${SHOAL_FETCHED_LIBRARIES}/lib/lib*.so*)
  shoal_bundle(${fetched_libraries})
endif()

set(missing "")
shoal_find_package(fmt)
shoal_find_package(tomlplusplus)
shoal_find_package(CLI11)
shoal_find_package(nlohmann_json)
shoal_find_package(ZLIB)
shoal_find_package(LibLZMA)
shoal_find_header(fast_float fast_float/fast_float.h)
shoal_find_library(blas cblas.h openblas)
shoal_find_library(highway hwy/highway.h hwy)
shoal_find_library(zstd zstd.h zstd)
shoal_find_library(xxhash xxhash.h xxhash)
if(SHOAL_TESTS)
  shoal_find_package(GTest)
  if(NOT TARGET GTest::gmock)
    list(APPEND missing GMock)
  endif()
endif()

# SHOAL_MISSING tells scripts/build what to fetch.
set(to_fetch "")
if(missing)
  list(APPEND to_fetch libraries)
endif()

find_program(SHOAL_PYTHON python3)
include(ShoalArrow)
if(NOT arrow_libraries)
  list(APPEND missing Arrow)
  list(APPEND to_fetch arrow)
endif()

# Under pip, no script is there to fetch what SHOAL_MISSING names.
macro(shoal_find_nvidia_header name header)
  find_path(${name}_INCLUDE_DIR ${header} HINTS ${ARGN} PATH_SUFFIXES include)
  if(SKBUILD AND NOT ${name}_INCLUDE_DIR)
    shoal_call_scripts(fetch_${name} ${SHOAL_PYTHON} ${CUDAToolkit_VERSION_MAJOR})
    find_path(${name}_INCLUDE_DIR ${header} HINTS ${ARGN} PATH_SUFFIXES include)
  endif()
endmacro()

if(SHOAL_HAS_CUDA)
  find_package(CUDAToolkit REQUIRED)
  shoal_dependency(cuda CUDA::cudart_static CUDA::cublasLt)
  set(fetched ${PROJECT_BINARY_DIR}/deps)
  set(nccl_homes ENV NCCL_HOME ${fetched}/nccl/nvidia/nccl ENV NCCL_ROOT ${CUDAToolkit_LIBRARY_ROOT}
                 ${CUDAToolkit_BIN_DIR}/..)
  shoal_find_nvidia_header(nccl nccl.h ${nccl_homes} ENV CPATH)
  shoal_find_library(nccl nccl.h nccl ${nccl_homes})
  target_link_libraries(deps::nccl INTERFACE CUDA::cudart_static)
  if(nccl IN_LIST missing)
    list(APPEND to_fetch nccl)
  elseif(nccl_LIBRARY MATCHES "/deps/nccl/")
    shoal_bundle(${nccl_LIBRARY}.2)
  endif()
  # Optional: without it, Hopper runs the attention kernels of older GPUs. Old releases lack this header.
  shoal_find_nvidia_header(cutlass cute/arch/mma_sm90_gmma_ext.hpp
                           ENV CUTLASS_HOME ${fetched}/cutlass/cutlass_library/source)
  shoal_dependency(cutlass)
  if(cutlass_INCLUDE_DIR)
    target_include_directories(deps::cutlass INTERFACE ${cutlass_INCLUDE_DIR})
    target_compile_definitions(deps::cutlass INTERFACE SHOAL_HAS_CUTLASS=1)
  else()
    message(STATUS "Shoal builds without CUTLASS, so attention is slower on Hopper; CUTLASS_HOME names an install")
    list(APPEND to_fetch cutlass)
  endif()
else()
  shoal_dependency(cutlass)
  shoal_dependency(cuda)
  shoal_dependency(nccl)
endif()

# These always come from the site, whose MPI knows its network and whose HDF5 its file system.
shoal_find_package(OpenMP COMPONENTS CXX)
shoal_find_package(MPI COMPONENTS C)
shoal_find_package(HDF5 COMPONENTS C)

include(ShoalPython)

set(SHOAL_MISSING "${to_fetch}" CACHE INTERNAL "")
shoal_report_missing(${missing})

target_compile_definitions(MPI::MPI_C INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
shoal_dependency(toml tomlplusplus::tomlplusplus)
shoal_dependency(cli CLI11::CLI11)
shoal_dependency(json nlohmann_json::nlohmann_json)
shoal_dependency(text ZLIB::ZLIB LibLZMA::LibLZMA deps::zstd deps::xxhash deps::fast_float)
# The headers of a parallel HDF5 include mpi.h.
shoal_dependency(hdf5 HDF5::HDF5 $<$<BOOL:${HDF5_IS_PARALLEL}>:MPI::MPI_C>)

# Only the sources named here see Arrow's headers, which are slow to compile.
function(shoal_use_arrow target)
  set(folders ${arrow_include_dirs})
  list(REMOVE_ITEM folders ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
  list(TRANSFORM folders PREPEND -isystem)
  set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS ${folders})
  foreach(library IN LISTS arrow_libraries)
    target_link_libraries(${target} INTERFACE $<LINK_ONLY:${library}>)
  endforeach()
endfunction()
