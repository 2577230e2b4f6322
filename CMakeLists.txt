cmake_minimum_required(VERSION 3.25)
project(shoal VERSION 0.1.0 LANGUAGES C CXX)

set(SHOAL_CUDA AUTO CACHE STRING "Build the GPU path: ON, OFF, or AUTO to build it if nvcc is found")
option(SHOAL_TESTS "Build the tests" ON)
option(SHOAL_PYTHON_PACKAGE "Build the Python package, in python/ of the build folder" OFF)
option(SHOAL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(SHOAL_FUZZ "Build the fuzzers in place of the tests; needs clang" OFF)
option(SHOAL_PRECOMPILE "Precompile the standard library's and GoogleTest's headers" OFF)
option(SHOAL_WERROR "Treat compiler warnings as errors" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/scripts/cmake)
include(ShoalCompilers)
include(ShoalDependencies)
include(ShoalExamples)
include(ShoalLibrary)

# A library sees only the headers of those that it names here, so an include that points down fails to compile.
shoal_library(framework PUBLIC fmt::fmt OpenMP::OpenMP_CXX PRIVATE deps::toml deps::blas deps::cuda)
shoal_library(comm PUBLIC shoal::framework PRIVATE MPI::MPI_C deps::nccl)
shoal_library(optim PUBLIC shoal::comm)
shoal_library(io PUBLIC shoal::comm PRIVATE deps::hdf5 deps::text deps::json)
shoal_use_arrow(shoal_io io/parquet/parquet_chunk.cpp io/parquet/parquet_converter.cpp io/parquet/parquet_file.cpp
                io/parquet/parquet_results.cpp io/parquet/parquet_schema.cpp)
shoal_library(layers PUBLIC shoal::optim PRIVATE deps::cutlass deps::highway)
shoal_library(engine FOLDER apps/engine PUBLIC shoal::layers shoal::io PRIVATE deps::json)
set_property(SOURCE apps/engine/version.cpp PROPERTY COMPILE_DEFINITIONS SHOAL_VERSION="${PROJECT_VERSION}")
shoal_library(bench FOLDER apps/bench PUBLIC shoal::engine PRIVATE deps::json)
shoal_use_arrow(shoal_bench apps/bench/criteo_parquet.cpp)
shoal_embed_examples(shoal_bench criteo_dcn movielens_hstu movielens_hstu_large movielens_hstu_ranking
                     movielens_sasrec)

# All of the above in one file, so that the command, Python and plugins share one list of layer types.
add_library(shoal_shared SHARED)
add_library(shoal::shoal ALIAS shoal_shared)
shoal_join_libraries(shoal_shared framework comm optim io layers engine bench)

shoal_sources(cli_sources ${PROJECT_SOURCE_DIR}/apps/cli)
add_executable(shoal ${cli_sources})
target_link_libraries(shoal PRIVATE shoal::shoal deps::cli)
shoal_precompile(shoal)

if(SHOAL_PYTHON_PACKAGE)
  add_subdirectory(apps/python)
endif()

if(SHOAL_FUZZ)
  add_subdirectory(tests/fuzz)
elseif(SHOAL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
