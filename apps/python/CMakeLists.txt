# Makes python/ in the build folder a place to import the package from, laid out as the wheel is.

set(package ${PROJECT_BINARY_DIR}/python/shoal)
shoal_sources(sources ${CMAKE_CURRENT_SOURCE_DIR}/native)
# With nanobind's backend in a wheel of its own, one build serves every Python from 3.11 on.
nanobind_add_module(_native BACKEND_MODULE nanobind_backend STABLE_ABI_VERSION 3.11 NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_native PRIVATE shoal::shoal MPI::MPI_C)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
shoal_relocatable(_native lib lib/shoal)

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py *.pyi py.typed)
foreach(module IN LISTS modules)
  shoal_link(${CMAKE_CURRENT_SOURCE_DIR}/${module} ${PROJECT_BINARY_DIR}/python/${module})
endforeach()
shoal_link(${PROJECT_BINARY_DIR}/launcher ${package}/bin)
shoal_link(${PROJECT_BINARY_DIR}/lib ${package}/lib)
shoal_link(${PROJECT_SOURCE_DIR}/apps/examples ${package}/share/shoal/examples)

# Where other wheels keep libraries that we need.
list(TRANSFORM arrow_wheel_files PREPEND pyarrow/ OUTPUT_VARIABLE wheel_libraries)
if(SHOAL_HAS_CUDA)
  set(cublas libcublasLt.so.${CUDAToolkit_VERSION_MAJOR})
  list(APPEND wheel_libraries nvidia/nccl/lib/libnccl.so.2 nvidia/cublas/lib/${cublas}
                              nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib/${cublas})
endif()
list(JOIN wheel_libraries "\n" lines)
file(CONFIGURE OUTPUT ${package}/wheel_libraries.txt CONTENT "${lines}\n")

if(SKBUILD)
  list(TRANSFORM wheel_libraries REPLACE "^(.*)/[^/]*$" "../../\\1" OUTPUT_VARIABLE neighbours)
  shoal_relocatable(shoal_shared ${neighbours})
  install(TARGETS _native DESTINATION .)
  install(FILES ${package}/wheel_libraries.txt DESTINATION .)
endif()
