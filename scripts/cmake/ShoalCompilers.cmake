# Languages and flags. Sets SHOAL_HAS_CUDA, and the header_ flags, with which plugins compile our headers too.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(ShoalCuda)

# No errno and no traps let loops with sqrt and comparisons vectorise; neither changes a result.
set(header_host_flags -Wno-missing-field-initializers -Wno-psabi -fno-math-errno -fno-trapping-math
                      -ffp-contract=fast)
set(host_flags -Wall -Wextra ${header_host_flags})
if(SHOAL_WERROR)
  list(APPEND host_flags -Werror)
endif()
if(SHOAL_SANITIZE)
  set(sanitizers -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=undefined)
  list(APPEND host_flags ${sanitizers} -fno-omit-frame-pointer)
  add_link_options(${sanitizers})
endif()
if(SHOAL_FUZZ)
  list(APPEND host_flags -fsanitize=fuzzer-no-link)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${host_flags}>")

if(SHOAL_HAS_CUDA)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_STANDARD_REQUIRED ON)
  list(JOIN host_flags "," joined_flags)
  # fmt 9 does not detect that nvcc has constexpr. Without -ftz each exponential and division guards subnormals.
  set(header_nvcc_flags --expt-relaxed-constexpr -ftz=true -DFMT_USE_CONSTEXPR=1)
  set(nvcc_flags ${header_nvcc_flags} -Xcompiler=-fopenmp,${joined_flags})
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
endif()
add_compile_definitions(SHOAL_HAS_CUDA=$<BOOL:${SHOAL_HAS_CUDA}>)

if(SHOAL_SANITIZE)
  add_library(sanitizer_defaults OBJECT ${CMAKE_CURRENT_LIST_DIR}/sanitizer_defaults.cpp)
  link_libraries(sanitizer_defaults)
endif()
