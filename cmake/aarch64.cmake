# Static aarch64 executables, which run under `adb shell`.
set(ARMDYNO_FOR_PHONE ON)

# The NDK is untested, so it is asked for by our own name: most Android developers have ANDROID_NDK_HOME set.
if(DEFINED ENV{ARMDYNO_NDK})
  set(ANDROID_ABI arm64-v8a)
  set(ANDROID_PLATFORM android-28)
  include("$ENV{ARMDYNO_NDK}/build/cmake/android.toolchain.cmake")
  return()
endif()
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
# Apps are built with the NDK's Clang, so another compiler's kernels would have other speeds.
set(CMAKE_LINKER_TYPE LLD)
set(CMAKE_C_COMPILER clang-22)
set(CMAKE_CXX_COMPILER clang++-22)
set(CMAKE_ASM_COMPILER clang-22)
foreach(language C CXX ASM)
  set(CMAKE_${language}_COMPILER_TARGET aarch64-linux-gnu)
endforeach()
