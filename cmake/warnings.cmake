option(ARMDYNO_WERROR "Treat compiler warnings in our code as errors" ON)

function(enable_warnings target)
  target_compile_features(${target} PRIVATE cxx_std_20)
  # Clang 19 reports libstdc++ 12's own stable_sort as a deprecated use.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                                           -Wno-deprecated-declarations
                                           $<$<BOOL:${ARMDYNO_WERROR}>:-Werror>)
endfunction()
