# shoal_add_plugin, for Shoal's own build and, as a part of the installed package, for others.
# It learns how Shoal was built from the SHOAL_ properties of the target shoal::shoal.

# shoal_add_plugin(NAME SOURCE...) builds NAME.so, for `shoal --plugin`. Sources are named as Shoal's own:
#   NAME.cpp                     host code
#   NAME.cu                      launches kernels; compiled as plain C++ for a Shoal without CUDA
#   NAME_cuda.cpp, NAME_cuda.cu  left out for a Shoal without CUDA
# It is a macro, since a function cannot enable a language.
macro(shoal_add_plugin name)
  shoal_prepare_nvcc(shoal_enables_cuda ${ARGN})
  if(shoal_enables_cuda)
    enable_language(CUDA)
  endif()
  if(CMAKE_CUDA_COMPILER_LOADED AND NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)
    # CMake 3.25.1, as in Debian 12, does not know this flag yet.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
  add_library(${name} MODULE)
  set_target_properties(${name} PROPERTIES PREFIX "")
  shoal_add_kernel_sources(${name} ${ARGN})
endmacro()

# Tells whether CUDA has yet to be enabled for these sources. If so, Shoal's nvcc and GPUs become the defaults.
function(shoal_prepare_nvcc result)
  get_target_property(has_cuda shoal::shoal SHOAL_HAS_CUDA)
  list(FILTER ARGN INCLUDE REGEX "(\\.cu|_cuda\\.cpp)$")
  if(NOT has_cuda OR NOT ARGN OR CMAKE_CUDA_COMPILER_LOADED)
    set(${result} FALSE PARENT_SCOPE)
    return()
  endif()
  if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    get_target_property(folder shoal::shoal SHOAL_NVCC_FOLDER)
    find_program(CMAKE_CUDA_COMPILER nvcc HINTS ${folder} PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
    if(NOT CMAKE_CUDA_COMPILER)
      message(FATAL_ERROR "This Shoal runs on GPUs, so a plugin's kernels need nvcc. Name one in CUDACXX.")
    endif()
  endif()
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    get_target_property(architectures shoal::shoal SHOAL_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "GPU architectures")
  endif()
  set(${result} TRUE PARENT_SCOPE)
endfunction()

function(shoal_add_kernel_sources target)
  get_target_property(has_cuda shoal::shoal SHOAL_HAS_CUDA)
  get_target_property(host_flags shoal::shoal SHOAL_HOST_FLAGS)
  set(sources ${ARGN})
  if(has_cuda)
    get_target_property(nvcc_flags shoal::shoal SHOAL_NVCC_FLAGS)
    list(JOIN host_flags "," joined_flags)
    list(APPEND nvcc_flags -Xcompiler=-fopenmp,${joined_flags})
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
    target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
    set_target_properties(${target} PROPERTIES CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON CUDA_RUNTIME_LIBRARY Static)
  else()
    list(FILTER sources EXCLUDE REGEX "_cuda\\.(cpp|cu)$")
    set(kernels ${sources})
    list(FILTER kernels INCLUDE REGEX "\\.cu$")
    set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
  endif()
  target_sources(${target} PRIVATE ${sources})
  # With no build type, CMake would leave the kernels unoptimised.
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${host_flags}>" $<$<CONFIG:>:-O3>)
  target_link_libraries(${target} PRIVATE shoal::shoal)
endfunction()
