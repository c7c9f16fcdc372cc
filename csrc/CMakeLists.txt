cmake_minimum_required(VERSION 3.22)

file(STRINGS include/megenginelite.h version REGEX "#define MEG_VERSION_")
list(TRANSFORM version REPLACE "^.* " "")
list(JOIN version "." version)
project(megenginelite VERSION ${version} LANGUAGES C)

option(MEG_CUDA "Build the CUDA back end" OFF)
option(MEG_CUDNN "Build the cuDNN engine, which loads cuDNN 9 at run time; implies MEG_CUDA" OFF)
option(MEG_STATIC "Build the static library" ON)
option(MEG_SHARED "Build the shared library" ON)
option(MEG_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(MEG_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(NOT (MEG_STATIC OR MEG_SHARED))
  message(FATAL_ERROR "There is nothing to build: turn on MEG_STATIC or MEG_SHARED.")
endif()

include(GNUInstallDirs)
find_package(Threads REQUIRED)

# What every file that includes the library's inner headers is compiled with. Equal bits need every
# FMA to be written out, whatever flags the environment adds.
add_library(meg_settings INTERFACE)
target_include_directories(meg_settings INTERFACE . include)
target_compile_features(meg_settings INTERFACE c_std_11)
target_compile_definitions(meg_settings INTERFACE _GNU_SOURCE)
set(c_flags -fno-fast-math -ffp-contract=off -fno-math-errno -fno-strict-aliasing
            -Wall -Wextra -Wshadow -Wno-unused-parameter)
set(cuda_flags --fmad=false --ftz=false --prec-div=true --expt-relaxed-constexpr
               -Xcompiler=-Wall,-ffp-contract=off,-fno-exceptions,-fno-threadsafe-statics)
if(MEG_WERROR)
  list(APPEND c_flags -Werror)
  list(APPEND cuda_flags -Werror=all-warnings)
endif()
target_compile_options(meg_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:C>:${c_flags}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")

file(GLOB sources CONFIGURE_DEPENDS core/*.c ops/*.c naive/*.c cpu/*.c)
set(isas portable)

# The compiler knows its target even where no toolchain file names it.
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" MEG_X86_64)
check_symbol_exists(__aarch64__ "" MEG_AARCH64)
if(MEG_X86_64)
  set(avx2_flags -mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  list(APPEND isas avx2 avx512)
elseif(MEG_AARCH64)
  list(APPEND isas neon)
endif()

# The kernels take most of the build, so they start first. GCC's split and versioned copies of
# their loops add an eighth to the code, and no speed.
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
  set(kernel_flags -fno-split-loops -fno-version-loops-for-strides)
endif()
foreach(isa ${isas})
  list(PREPEND sources cpu/isa/${isa}.c)
  set_property(SOURCE cpu/isa/${isa}.c PROPERTY COMPILE_OPTIONS ${kernel_flags} ${${isa}_flags})
endforeach()

set(system_libraries Threads::Threads m ${CMAKE_DL_LIBS})
if(MEG_CUDA OR MEG_CUDNN)
  include(cuda/cuda.cmake)
else()
  list(APPEND sources cuda/absent.c)
endif()

add_library(meg_objects OBJECT ${sources})
target_link_libraries(meg_objects PRIVATE meg_settings)
set_target_properties(meg_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)

function(meg_library target kind public_name)
  add_library(${target} ${kind} $<TARGET_OBJECTS:meg_objects>)
  add_library(megenginelite::${public_name} ALIAS ${target})
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${target} PRIVATE ${system_libraries})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME megenginelite EXPORT_NAME ${public_name} LINKER_LANGUAGE C)
  install(TARGETS ${target} EXPORT megenginelite INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endfunction()

if(MEG_STATIC OR MEG_TESTS)
  meg_library(megenginelite_static STATIC static)
endif()
if(MEG_SHARED)
  meg_library(megenginelite SHARED shared)
  # The ABI only grows, so the SONAME does not follow the version.
  set_target_properties(megenginelite PROPERTIES SOVERSION 1)
  if(NOT APPLE)
    target_link_options(megenginelite PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
  endif()
endif()
include(package/package.cmake)
if(SKBUILD)
  # A wheel cannot hold links, so it gets the library under its plain name.
  install(PROGRAMS $<TARGET_FILE:megenginelite> DESTINATION meglite RENAME libmegenginelite.so
          COMPONENT python)
endif()

if(MEG_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
