option(TRESTLE_WERROR "Treat compiler warnings as errors" OFF)

function(trestle_warnings target)
  # Rows and option structs leave most of their fields at the defaults on purpose.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         $<$<BOOL:${TRESTLE_WERROR}>:-Werror>)
  # When it optimizes, g++ 12 raises these inside correct uses of std::string and InlinedVector.
  target_compile_options(${target} PRIVATE
    "$<$<AND:$<CXX_COMPILER_ID:GNU>,$<CONFIG:Release,RelWithDebInfo,Checked>>:-Wno-restrict;-Wno-maybe-uninitialized>")
endfunction()
