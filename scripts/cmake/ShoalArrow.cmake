# Finds Apache Arrow's Parquet library: the system's, or else the one in Apache's pyarrow wheel.
# Sets arrow_libraries, which is empty if there is neither, and arrow_include_dirs.

set(arrow_libraries "")
find_package(Parquet CONFIG QUIET)
if(TARGET Parquet::parquet_shared AND Parquet_VERSION VERSION_GREATER_EQUAL 15)
  set(arrow_libraries Parquet::parquet_shared Arrow::arrow_shared)
  get_target_property(arrow_include_dirs Arrow::arrow_shared INTERFACE_INCLUDE_DIRECTORIES)
  return()
endif()

# The wheel that scripts/build fetched, or else one that the tests' Python has.
execute_process(COMMAND ${SHOAL_PYTHON} -c "import pyarrow; print(pyarrow.__path__[0])"
                OUTPUT_VARIABLE installed_wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
foreach(wheel ${SHOAL_FETCHED_ARROW}/pyarrow ${installed_wheel})
  if(EXISTS ${wheel}/libparquet.so.2500)
    set(arrow_libraries ${wheel}/libparquet.so.2500 ${wheel}/libarrow.so.2500)
    set(arrow_include_dirs ${wheel}/include)
    return()
  endif()
endforeach()
