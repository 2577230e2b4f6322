# The sources under a folder that this build compiles:
#   NAME.cpp                     host code
#   NAME.cu                      launches kernels; compiled as plain C++ in a build without CUDA
#   NAME_cuda.cpp, NAME_cuda.cu  left out of a build without CUDA
function(shoal_sources result folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.cu)
  if(NOT SHOAL_HAS_CUDA)
    list(FILTER sources EXCLUDE REGEX "_cuda\\.(cpp|cu)$")
    set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
  endif()
  set(${result} ${sources} PARENT_SCOPE)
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
  add_library(shoal_${name} STATIC ${sources})
  add_library(shoal::${name} ALIAS shoal_${name})
  target_include_directories(shoal_${name} PUBLIC ${include_root})
  target_link_libraries(shoal_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()
