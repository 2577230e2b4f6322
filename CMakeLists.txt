cmake_minimum_required(VERSION 3.25)

file(STRINGS apps/engine/version.h release REGEX "^#define SHOAL_RELEASE ")
string(REGEX MATCH "[0-9.]+" release "${release}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS apps/engine/version.h)
project(shoal VERSION ${release} LANGUAGES C CXX)

set(SHOAL_CUDA AUTO CACHE STRING "Build the GPU path: ON, OFF, or AUTO to build it if nvcc is found")
set(SHOAL_PYTHON_PACKAGE AUTO CACHE STRING "Build the Python package: ON, OFF, or AUTO to build it where possible")
option(SHOAL_TESTS "Build the tests" ON)
option(SHOAL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(SHOAL_FUZZ "Build the fuzzers in place of the tests; needs clang" OFF)
option(SHOAL_PRECOMPILE "Precompile the standard library's and GoogleTest's headers" OFF)
option(SHOAL_WERROR "Treat compiler warnings as errors" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/scripts/cmake)
include(ShoalCompilers)
include(ShoalMissing)
include(ShoalRelocation)
if(SKBUILD)
  include(ShoalWheel)
endif()
include(ShoalDependencies)
include(ShoalExamples)
include(ShoalLibrary)
include(ShoalPlugin)

# A library sees only the headers of those that it names here, so an include that points down fails to compile.
shoal_library(framework PUBLIC fmt::fmt OpenMP::OpenMP_CXX PRIVATE deps::toml deps::blas deps::cuda)
shoal_library(comm PUBLIC shoal::framework PRIVATE MPI::MPI_C deps::nccl)
shoal_library(optim PUBLIC shoal::comm)
shoal_library(io PUBLIC shoal::comm PRIVATE deps::hdf5 deps::text deps::json)
shoal_use_arrow(shoal_io io/parquet/parquet_chunk.cpp io/parquet/parquet_converter.cpp io/parquet/parquet_file.cpp
                io/parquet/parquet_results.cpp io/parquet/parquet_schema.cpp)
shoal_library(layers PUBLIC shoal::optim PRIVATE deps::cutlass deps::highway)
shoal_library(engine FOLDER apps/engine PUBLIC shoal::layers shoal::io PRIVATE deps::json)
shoal_library(bench FOLDER apps/bench PUBLIC shoal::engine PRIVATE deps::json)
shoal_use_arrow(shoal_bench apps/bench/criteo_parquet.cpp)
shoal_embed_examples(shoal_bench criteo_dcn movielens_hstu movielens_hstu_large movielens_hstu_ranking
                     movielens_sasrec)

# All of the above in one file, so that the command, Python and plugins share one list of layer types.
add_library(shoal_shared SHARED)
add_library(shoal::shoal ALIAS shoal_shared)
shoal_join_libraries(shoal_shared framework comm optim io layers engine bench)
shoal_relocatable(shoal_shared shoal)

shoal_sources(cli_sources ${PROJECT_SOURCE_DIR}/apps/cli)
add_library(shoal_cli OBJECT ${cli_sources})
target_link_libraries(shoal_cli PUBLIC shoal::shoal deps::cli)
shoal_precompile(shoal_cli CLI/CLI.hpp)

add_executable(shoal)
target_link_libraries(shoal PRIVATE shoal_cli)
shoal_relocatable(shoal ../lib ../lib/shoal)
# A copy of it still finds the build's libraries.
set_property(TARGET shoal APPEND PROPERTY INSTALL_RPATH ${PROJECT_BINARY_DIR}/lib ${bundle_folder})

# The same without those paths, to be installed.
add_executable(shoal_installed)
set_target_properties(shoal_installed PROPERTIES OUTPUT_NAME shoal
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
target_link_libraries(shoal_installed PRIVATE shoal_cli)
shoal_relocatable(shoal_installed ../lib ../lib/shoal)

shoal_sources(launcher_sources ${PROJECT_SOURCE_DIR}/apps/launcher)
add_executable(shoal_launcher ${launcher_sources})
set_target_properties(shoal_launcher PROPERTIES OUTPUT_NAME shoal
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/launcher)
shoal_embed_library_advice(shoal_launcher)
shoal_relocatable(shoal_launcher ../lib/shoal)
add_dependencies(shoal shoal_installed shoal_launcher)

if(SHOAL_HAS_PYTHON)
  add_subdirectory(apps/python)
endif()
if(PROJECT_IS_TOP_LEVEL)
  include(ShoalInstall)
endif()

if(SHOAL_FUZZ)
  add_subdirectory(tests/fuzz)
elseif(SHOAL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
