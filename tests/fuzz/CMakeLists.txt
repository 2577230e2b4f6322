add_library(fuzz_readers OBJECT mutation.cpp reader_targets.cpp)
target_link_libraries(fuzz_readers PUBLIC shoal::io deps::text)
add_library(fuzz_loader OBJECT job_target.cpp)
target_link_libraries(fuzz_loader PUBLIC shoal::engine)

# A libFuzzer program for the function NAME_target.
function(shoal_fuzzer name)
  add_executable(fuzz_${name} fuzzer.cpp)
  target_compile_definitions(fuzz_${name} PRIVATE SHOAL_FUZZ_TARGET=${name}_target)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_readers ${ARGN})
endfunction()

if(SHOAL_FUZZ)
  shoal_fuzzer(text)
  shoal_fuzzer(events)
  shoal_fuzzer(job fuzz_loader)
else()
  add_executable(fuzz_test mutation_test.cpp)
  target_link_libraries(fuzz_test PRIVATE GTest::gtest_main fuzz_readers fuzz_loader)
  add_test(NAME fuzz COMMAND fuzz_test)
  # Only Open MPI needs the slow unwinder, and this test does not start it.
  set_tests_properties(fuzz PROPERTIES ENVIRONMENT "ASAN_OPTIONS=fast_unwind_on_malloc=1;${test_environment}")
endif()
