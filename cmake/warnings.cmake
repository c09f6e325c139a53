option(TRESTLE_WERROR "Treat compiler warnings as errors" OFF)

function(trestle_warnings target)
  # Rows and option structs leave most of their fields at the defaults on purpose.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         $<$<BOOL:${TRESTLE_WERROR}>:-Werror>)
endfunction()
