# Names missing libraries with their packages, from the table in scripts/lib/libraries.txt.

set(library_table ${PROJECT_SOURCE_DIR}/scripts/lib/libraries.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${library_table})
file(STRINGS ${library_table} library_rows REGEX "^[^#]")
list(TRANSFORM library_rows REPLACE " *\\| *" "|")

# Sets the variable `advice` to how one gets a library. `column` is 2 to build with it, and 3 to run with it.
function(shoal_advise row column)
  string(REPLACE "|" ";" cells "${row}")
  list(GET cells ${column} package)
  list(GET cells 4 otherwise)
  set(ways ${otherwise})
  if(package)
    list(PREPEND ways "Debian and Ubuntu have it in the package ${package}")
  endif()
  list(JOIN ways ". " advice)
  set(advice "${advice}" PARENT_SCOPE)
endfunction()

# Stops with a line for each of the libraries named, if there are any.
function(shoal_report_missing)
  set(lines "")
  foreach(row IN LISTS library_rows)
    string(REGEX MATCH "^[^|]+" name "${row}")
    if(name IN_LIST ARGN)
      shoal_advise("${row}" 2)
      string(APPEND lines "  ${name}: ${advice}\n")
    endif()
  endforeach()
  if(ARGN)
    message(FATAL_ERROR "Not found:\n${lines}scripts/build installs what is missing.")
  endif()
endfunction()

# Compiles the same for the libraries' files into a target, as library_advice.h.
function(shoal_embed_library_advice target)
  set(entries "")
  foreach(row IN LISTS library_rows)
    if(row MATCHES "^[^|]+\\|([^|]+)\\|")
      set(file ${CMAKE_MATCH_1})
      shoal_advise("${row}" 3)
      string(APPEND entries "  {\"${file}\", \"${advice}\"},\n")
    endif()
  endforeach()
  set(folder ${PROJECT_BINARY_DIR}/generated)
  file(CONFIGURE OUTPUT ${folder}/library_advice.h @ONLY CONTENT [[
#pragma once
#include <map>
#include <string_view>
namespace shoal::launcher {
inline const std::map<std::string_view, std::string_view> kLibraryAdvice{
@entries@};
}
]])
  target_include_directories(${target} SYSTEM PRIVATE ${folder})
endfunction()
