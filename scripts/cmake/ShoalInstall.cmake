# What `cmake --install` puts in a prefix. In a wheel, the prefix is the package's folder.

set(public_headers shoal/engine/extension.h shoal/engine/predictor.h)

set(unbundled "")
if(SKBUILD)
  set(unbundled ${arrow_wheel_files})
endif()

install(TARGETS shoal_launcher DESTINATION bin)
install(TARGETS shoal_installed DESTINATION libexec)
install(TARGETS shoal_shared DESTINATION lib)
install(DIRECTORY apps/examples DESTINATION share/shoal PATTERN build EXCLUDE PATTERN __pycache__ EXCLUDE)
install(FILES LICENSE DESTINATION share/doc/shoal)
install(CODE "
  cmake_policy(VERSION 3.25)
  include(\"${CMAKE_CURRENT_LIST_DIR}/ShoalInstallSteps.cmake\")
  shoal_install_headers(\"${PROJECT_BINARY_DIR}/include\" ${public_headers})
  shoal_install_bundle(\"$<TARGET_FILE:shoal_installed>\" \"${bundle_folder}\" ${unbundled})")

get_target_property(fmt_include_dirs fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
list(GET fmt_include_dirs 0 fmt_include_dir)
install(DIRECTORY ${fmt_include_dir}/fmt DESTINATION include/shoal/bundled)

# A static fmt is inside libshoal.so.
get_target_property(fmt_file fmt::fmt LOCATION)
if(fmt_file MATCHES "libfmt\\.so\\.[0-9]+")
  set(fmt_soname ${CMAKE_MATCH_0})
endif()
if(NOT SHOAL_FETCHED_LIBRARIES)
  cmake_path(GET fmt_file PARENT_PATH fmt_site_folder)
endif()

include(CMakePackageConfigHelpers)
set(generated ${PROJECT_BINARY_DIR}/generated)
configure_file(${CMAKE_CURRENT_LIST_DIR}/shoalConfig.cmake.in ${generated}/shoalConfig.cmake @ONLY)
write_basic_package_version_file(${generated}/shoalConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${generated}/shoalConfig.cmake ${generated}/shoalConfigVersion.cmake
              ${CMAKE_CURRENT_LIST_DIR}/ShoalPlugin.cmake DESTINATION lib/cmake/shoal)
