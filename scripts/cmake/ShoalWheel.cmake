# When pip builds a wheel, this does what scripts/build would have done around CMake.

set(SHOAL_PYTHON ${Python_EXECUTABLE} CACHE FILEPATH "" FORCE)

# shoal_call_scripts(FUNCTION ARGUMENT...): calls one in scripts/lib, and sets `printed` to its output.
function(shoal_call_scripts)
  set(lib ${PROJECT_SOURCE_DIR}/scripts/lib)
  execute_process(COMMAND ${CMAKE_COMMAND} -E env SHOAL_BUILD_DIR=${PROJECT_BINARY_DIR}
                          bash -c [[source "$1/common.sh" && source "$1/fetch.sh" && "${@:2}"]] shoal ${lib} ${ARGN}
                  OUTPUT_VARIABLE printed OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(printed ${printed} PARENT_SCOPE)
endfunction()

# Left alone, Ninja would start more compilers than a machine with many cores has memory for.
shoal_call_scripts(parallel_jobs)
set_property(GLOBAL APPEND PROPERTY JOB_POOLS compilers=${printed})
set(CMAKE_JOB_POOL_COMPILE compilers)
