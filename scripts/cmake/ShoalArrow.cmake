# Finds Apache Arrow's Parquet library: the system's, or else the one in Apache's pyarrow wheel.
# Sets arrow_libraries, which is empty if there is neither, arrow_include_dirs, and for a wheel arrow_wheel_files.

set(arrow_libraries "")
set(arrow_wheel_files "")
# Shoal's own wheel depends on pyarrow, and two Arrows in one process would clash.
if(NOT SKBUILD)
  find_package(Parquet CONFIG QUIET)
endif()
if(TARGET Parquet::parquet_shared AND Parquet_VERSION VERSION_GREATER_EQUAL 15)
  set(arrow_libraries Parquet::parquet_shared Arrow::arrow_shared)
  get_target_property(arrow_include_dirs Arrow::arrow_shared INTERFACE_INCLUDE_DIRECTORIES)
  return()
endif()

# The wheel that scripts/build fetched, or else one that the build's Python has.
execute_process(COMMAND ${SHOAL_PYTHON} -c "import pyarrow; print(pyarrow.__path__[0])"
                OUTPUT_VARIABLE installed_wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
foreach(wheel ${SHOAL_FETCHED_ARROW}/pyarrow ${installed_wheel})
  if(EXISTS ${wheel}/libparquet.so.2500)
    set(arrow_wheel_files libparquet.so.2500 libarrow.so.2500)
    # This libparquet exports an OpenSSL of its own, and the system's crashes if it binds to that. So it goes first.
    find_library(crypto_LIBRARY NAMES libcrypto.so.3 libcrypto.so.1.1)
    if(crypto_LIBRARY)
      string(JOIN $<COMMA> always_crypto -Wl --push-state --no-as-needed ${crypto_LIBRARY} --pop-state)
      list(APPEND arrow_libraries ${always_crypto})
    endif()
    foreach(name IN LISTS arrow_wheel_files)
      shoal_bundle(${wheel}/${name})
      list(APPEND arrow_libraries ${bundle_folder}/${name})
    endforeach()
    set(arrow_include_dirs ${wheel}/include)
    return()
  endif()
endforeach()
