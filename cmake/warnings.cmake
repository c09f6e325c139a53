option(TRESTLE_WERROR "Treat compiler warnings as errors" OFF)

# Debian 12's Abseil includes <ciso646>, which answers with a #warning.
add_compile_options(-Wno-cpp)

function(trestle_warnings target)
  # Rows and option structs leave most of their fields at the defaults on purpose.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         $<$<BOOL:${TRESTLE_WERROR}>:-Werror>)
  # When it optimizes, GCC raises this inside correct uses of Abseil's InlinedVector.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endfunction()
