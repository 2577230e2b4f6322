# Makes python/shoal in the build folder a package that can be imported.

if(NOT SKBUILD AND SHOAL_PYTHON)
  set(Python_EXECUTABLE ${SHOAL_PYTHON})
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind 3.1 CONFIG REQUIRED HINTS ${PROJECT_BINARY_DIR}/deps/nanobind/nanobind/cmake)

set(package ${PROJECT_BINARY_DIR}/python/shoal)
shoal_sources(sources ${CMAKE_CURRENT_SOURCE_DIR}/native)
# With nanobind's backend in a wheel of its own, one build serves every Python from 3.11 on.
nanobind_add_module(_native BACKEND_MODULE nanobind_backend STABLE_ABI_VERSION 3.11 NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_native PRIVATE shoal::shoal MPI::MPI_C)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/shoal shoal/*.py shoal/*.pyi shoal/py.typed)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/shoal/${module} ${package}/${module} SYMBOLIC)
endforeach()
