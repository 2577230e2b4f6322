# The sources under a folder that this build compiles:
#   NAME.cpp                     host code
#   NAME.cu                      launches kernels; compiled as plain C++ in a build without CUDA
#   NAME_cuda.cpp, NAME_cuda.cu  left out of a build without CUDA
#   NAME_hopper.cu               the same, and compiled for sm_90a alone, whatever the build is for
function(shoal_sources result folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.cu)
  if(NOT SHOAL_HAS_CUDA)
    list(FILTER sources EXCLUDE REGEX "_(cuda|hopper)\\.(cpp|cu)$")
    set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
  endif()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Saves a quarter of the time of compiling C++, and hides a missing include of those headers. Takes further headers.
function(shoal_precompile target)
  if(NOT SHOAL_PRECOMPILE)
    return()
  endif()
  file(STRINGS ${PROJECT_SOURCE_DIR}/scripts/lib/common_headers.txt headers)
  foreach(header ${headers} ${ARGN})
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
  endforeach()
  # A source with flags of its own does without. And GCC 12 forgets which warnings the library has turned off.
  foreach(warning error=invalid-pch array-bounds stringop-overflow stringop-overread restrict)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wno-${warning}>)
  endforeach()
endfunction()

# Its code also goes into the shared library, where calls within a file must still be inlined.
function(shoal_make_sharable target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>-fno-semantic-interposition)
endfunction()

# One static library for one folder, whose headers are included as "shoal/NAME/...".
function(shoal_library name)
  cmake_parse_arguments(arg "" FOLDER "PUBLIC;PRIVATE" ${ARGN})
  if(NOT arg_FOLDER)
    set(arg_FOLDER ${name})
  endif()
  set(folder ${PROJECT_SOURCE_DIR}/${arg_FOLDER})
  set(include_root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${include_root}/shoal)
  file(CREATE_LINK ${folder} ${include_root}/shoal/${name} SYMBOLIC)

  shoal_sources(sources ${folder})
  set(hopper_sources ${sources})
  list(FILTER hopper_sources INCLUDE REGEX "_hopper\\.cu$")
  list(FILTER sources EXCLUDE REGEX "_hopper\\.cu$")
  add_library(shoal_${name} STATIC ${sources})
  add_library(shoal::${name} ALIAS shoal_${name})
  target_include_directories(shoal_${name} PUBLIC ${include_root})
  target_link_libraries(shoal_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  shoal_precompile(shoal_${name})
  shoal_make_sharable(shoal_${name})

  if(hopper_sources)
    add_library(shoal_${name}_hopper OBJECT ${hopper_sources})
    set_target_properties(shoal_${name}_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
    shoal_make_sharable(shoal_${name}_hopper)
    target_compile_options(shoal_${name}_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a)
    target_include_directories(shoal_${name}_hopper PRIVATE ${include_root})
    target_link_libraries(shoal_${name}_hopper PRIVATE ${arg_PUBLIC} ${arg_PRIVATE})
    target_sources(shoal_${name} PRIVATE $<TARGET_OBJECTS:shoal_${name}_hopper>)
  endif()
endfunction()

# Fills a shared library with the whole of those static ones. Its users see their headers, and
# shoal_add_plugin sees how they were compiled.
function(shoal_join_libraries target)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME shoal LINKER_LANGUAGE CXX
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  foreach(name IN LISTS ARGN)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:shoal_${name}>)
    if(TARGET shoal_${name}_hopper)
      target_sources(${target} PRIVATE $<TARGET_OBJECTS:shoal_${name}_hopper>)
    endif()
    target_link_libraries(${target} PRIVATE shoal_${name})
    target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include/${name}>)
  endforeach()
  target_link_libraries(${target} PUBLIC fmt::fmt OpenMP::OpenMP_CXX)
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions)
  target_compile_features(${target} INTERFACE cxx_std_20)
  target_compile_definitions(${target} INTERFACE SHOAL_HAS_CUDA=$<BOOL:${SHOAL_HAS_CUDA}>)
  set_target_properties(${target} PROPERTIES
                        SHOAL_HAS_CUDA ${SHOAL_HAS_CUDA}
                        SHOAL_CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}"
                        SHOAL_NVCC_FOLDER "${nvcc_folder}"
                        SHOAL_NVCC_FLAGS "${header_nvcc_flags}"
                        SHOAL_HOST_FLAGS "${header_host_flags}")
endfunction()
