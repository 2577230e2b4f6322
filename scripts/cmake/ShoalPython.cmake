# Decides whether the Python package is built. Sets SHOAL_HAS_PYTHON, and adds to the lists `missing` and
# `to_fetch` if it was asked for and cannot be.

set(SHOAL_HAS_PYTHON OFF)
if(NOT SHOAL_PYTHON_PACKAGE)
  return()
endif()
# An interpreter cannot load a module that was built for the sanitizers.
if(SHOAL_PYTHON_PACKAGE STREQUAL "AUTO" AND (SHOAL_SANITIZE OR SHOAL_FUZZ OR NOT PROJECT_IS_TOP_LEVEL))
  return()
endif()

set(Python_EXECUTABLE ${SHOAL_PYTHON})
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  execute_process(COMMAND ${SHOAL_PYTHON} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE installed_nanobind OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind 3.1 CONFIG QUIET HINTS ${SHOAL_FETCHED_NANOBIND}/nanobind/cmake ${installed_nanobind})
endif()

if(nanobind_FOUND)
  set(SHOAL_HAS_PYTHON ON)
elseif(SHOAL_PYTHON_PACKAGE STREQUAL "AUTO")
  message(STATUS "Shoal's Python package needs Python 3.11 with its headers, and nanobind; it is left out")
elseif(Python_FOUND)
  list(APPEND missing nanobind)
  list(APPEND to_fetch nanobind)
else()
  list(APPEND missing Python)
endif()
