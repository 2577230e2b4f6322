# What `cmake --install` can only work out once everything is built.

# Installs these headers, given as they are included, and all of Shoal's that they include.
function(shoal_install_headers include_roots)
  set(waiting ${ARGN})
  set(done "")
  while(waiting)
    list(POP_FRONT waiting header)
    list(APPEND done ${header})
    string(REGEX REPLACE "^shoal/([^/]+)/.*" "${include_roots}/\\1/${header}" file ${header})
    cmake_path(GET header PARENT_PATH folder)
    file(INSTALL ${file} DESTINATION ${CMAKE_INSTALL_PREFIX}/include/${folder})

    file(STRINGS ${file} included REGEX "^#include \"shoal/")
    list(TRANSFORM included REPLACE "^#include \"([^\"]+)\".*" "\\1")
    list(APPEND waiting ${included})
    list(REMOVE_ITEM waiting ${done})
  endwhile()
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()

# Installs copies of the libraries in the bundle folder that the program loads, except those named after it.
function(shoal_install_bundle program bundle_folder)
  execute_process(COMMAND ldd ${program} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[^\t\n ]+ =>" names "${listing}")
  list(TRANSFORM names REPLACE " =>$" "")
  foreach(name IN LISTS names)
    if(EXISTS ${bundle_folder}/${name} AND NOT name IN_LIST ARGN)
      file(REAL_PATH ${bundle_folder}/${name} library)
      file(INSTALL ${library} DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/shoal TYPE FILE RENAME ${name})
    endif()
  endforeach()
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()
