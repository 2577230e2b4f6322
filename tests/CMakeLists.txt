find_package(GTest REQUIRED)

add_library(test_support OBJECT support/main.cpp)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC shoal::comm GTest::gtest GTest::gmock)

# Waiting threads sleep, since tests run more of them than there may be cores.
set(test_environment
    OMP_WAIT_POLICY=passive OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache)
if(SHOAL_SANITIZE)
  # Only Open MPI needs the slow unwinder, which triples a test's time. So only mpirun asks for it.
  list(APPEND test_environment
       ASAN_OPTIONS=fast_unwind_on_malloc=1 OMPI_MCA_mca_base_env_list=ASAN_OPTIONS=fast_unwind_on_malloc=0)
else()
  # Tests spend their time in the libraries, and compile a third faster so.
  add_compile_options($<$<CONFIG:Release>:-O1>)
endif()

# One program for a folder of tests. Suites named Distributed* also run under mpirun on 1 to 4 ranks.
function(shoal_tests folder)
  cmake_parse_arguments(arg DISTRIBUTED "" LINK ${ARGN})
  shoal_sources(sources ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE test_support ${arg_LINK})
  shoal_precompile(${folder}_test gmock/gmock.h)
  add_test(NAME ${folder} COMMAND ${folder}_test)
  set_tests_properties(${folder} PROPERTIES ENVIRONMENT "${test_environment}")
  if(arg_DISTRIBUTED)
    foreach(ranks RANGE 1 4)
      add_test(NAME ${folder}.ranks${ranks}
               COMMAND ${MPIEXEC_EXECUTABLE} -n ${ranks} $<TARGET_FILE:${folder}_test> --gtest_filter=*Distributed*)
      set_tests_properties(${folder}.ranks${ranks} PROPERTIES ENVIRONMENT "${test_environment}" TIMEOUT 600)
    endforeach()
  endif()
endfunction()

shoal_tests(framework)
shoal_tests(comm DISTRIBUTED)
shoal_tests(optim DISTRIBUTED LINK shoal::optim)
shoal_tests(io DISTRIBUTED LINK shoal::io deps::hdf5 deps::text deps::json)
shoal_tests(layers DISTRIBUTED LINK shoal::bench deps::highway)
shoal_tests(apps DISTRIBUTED LINK shoal::bench)

add_subdirectory(fuzz)

shoal_tests(golden LINK shoal::bench deps::hdf5)
target_compile_definitions(golden_test PRIVATE SHOAL_DEFAULT_GOLDEN="${PROJECT_SOURCE_DIR}/../shared/golden")
set_tests_properties(golden PROPERTIES LABELS golden SKIP_REGULAR_EXPRESSION "there are no reference vectors")

find_program(SHOAL_PYTHON python3 REQUIRED)

# These are the longest tests, so a parallel run starts them first.
function(shoal_pytest name)
  add_test(NAME ${name} COMMAND ${SHOAL_PYTHON} -m pytest -q -p no:cacheprovider ${ARGN})
  set_tests_properties(${name} PROPERTIES COST 1000 TIMEOUT 1800 ENVIRONMENT
                       "SHOAL=$<TARGET_FILE:shoal>;MPIRUN=${MPIEXEC_EXECUTABLE};PYTHONDONTWRITEBYTECODE=1;${test_environment}")
  foreach(folder ${SHOAL_FETCHED_ARROW} ${PROJECT_BINARY_DIR}/deps/nanobind ${PROJECT_BINARY_DIR}/python)
    set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT_MODIFICATION PYTHONPATH=path_list_prepend:${folder})
  endforeach()
endfunction()

# The program as users run it, in two parts that can run side by side.
set(long_runs test_continuing.py test_mesh.py test_resume.py test_saving.py test_stopping.py test_stu.py
              test_table_training.py)
list(TRANSFORM long_runs PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/apps/)
list(TRANSFORM long_runs PREPEND --ignore= OUTPUT_VARIABLE without_long_runs)
shoal_pytest(commands ${CMAKE_CURRENT_SOURCE_DIR}/apps ${without_long_runs})
shoal_pytest(commands.runs ${long_runs})

if(SHOAL_HAS_PYTHON)
  shoal_pytest(python ${CMAKE_CURRENT_SOURCE_DIR}/python)
endif()

# Neither an interpreter nor another project can load a library that was built for the sanitizers.
if(PROJECT_IS_TOP_LEVEL AND NOT SHOAL_SANITIZE)
  shoal_pytest(install -rs ${CMAKE_CURRENT_SOURCE_DIR}/install)
  set_property(TEST install APPEND PROPERTY ENVIRONMENT SHOAL_BUILD_DIR=${PROJECT_BINARY_DIR})
  set_property(TEST install PROPERTY TIMEOUT 7200)
endif()

# The tests build these against an install. Never built here, they only give the linters their flags.
shoal_sources(example_sources ${PROJECT_SOURCE_DIR}/apps/examples)
shoal_sources(consumer_sources ${CMAKE_CURRENT_SOURCE_DIR}/install)
shoal_add_plugin(outside_the_tree ${example_sources} ${consumer_sources})
set_target_properties(outside_the_tree PROPERTIES EXCLUDE_FROM_ALL ON)

# The cluster scripts. With SHOAL_TEST_SLURM=1 in the environment, also against a Slurm of their own.
shoal_pytest(scripts -rs ${CMAKE_CURRENT_SOURCE_DIR}/scripts)
