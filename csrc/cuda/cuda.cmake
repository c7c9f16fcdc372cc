# Finds the CUDA toolkit, and adds the back end to `sources` and `system_libraries`.

# The build machine is not the run machine, so the default covers every GPU from sm_75 on: machine
# code for the common ones, and PTX for the rest.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND "$ENV{CUDAARCHS}" STREQUAL "")
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
endif()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE)
  message(FATAL_ERROR "The CUDA back end needs nvcc. Install the CUDA Toolkit, 13.0 or later, "
                      "and put nvcc on PATH or set CUDACXX to it.")
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13.0)
  message(FATAL_ERROR "${CMAKE_CUDA_COMPILER} is CUDA ${CMAKE_CUDA_COMPILER_VERSION}. Install the "
                      "CUDA Toolkit, 13.0 or later, and set CUDACXX to its nvcc.")
endif()
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)

find_library(MEG_CUDART cudart_static HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} REQUIRED)
list(PREPEND system_libraries ${MEG_CUDART} stdc++ rt)
target_include_directories(meg_settings SYSTEM INTERFACE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_definitions(meg_settings INTERFACE MEG_WITH_CUDA)

file(GLOB kernels CONFIGURE_DEPENDS cuda/*.cu)
list(PREPEND sources ${kernels})
list(APPEND sources cuda/backend.c cuda/memory.c)
if(MEG_CUDNN)
  list(APPEND sources cuda/cudnn_engine.c cuda/cudnn_loader.c)
  target_compile_definitions(meg_settings INTERFACE MEG_WITH_CUDNN)
endif()
