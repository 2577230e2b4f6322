# The build folder is laid out like an install, and its programs find libraries by relative paths. So installing
# only copies them: CMake's own way pads their search paths with empty entries, which mean the working directory.

# shoal_link(FILE LINK): by a relative path, so that the checkout can be copied with its build folder.
function(shoal_link file link)
  cmake_path(GET link PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  file(REAL_PATH ${folder} folder)
  file(RELATIVE_PATH file ${folder} ${file})
  file(CREATE_LINK ${file} ${link} SYMBOLIC)
endfunction()

# Libraries that lie in no lasting place are reached through lib/shoal, where an install has copies of them.
set(bundle_folder ${PROJECT_BINARY_DIR}/lib/shoal)
file(REMOVE_RECURSE ${bundle_folder})

function(shoal_bundle)
  foreach(library IN LISTS ARGN)
    cmake_path(GET library FILENAME name)
    shoal_link(${library} ${bundle_folder}/${name})
  endforeach()
endfunction()

# shoal_relocatable(TARGET FOLDER...): it looks in these folders, which are relative to its own, and then where the
# build found the site's libraries.
function(shoal_relocatable target)
  list(TRANSFORM ARGN PREPEND $ORIGIN/ OUTPUT_VARIABLE folders)
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${folders})
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()
