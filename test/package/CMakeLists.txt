# Each way to depend on kerf builds the main job outside the checkout. Without a device, each takes another architecture.

foreach(library IN ITEMS kerf_stb kerf_exif)
  get_target_property(folders ${library} INTERFACE_INCLUDE_DIRECTORIES)
  list(APPEND picture_folders ${folders})
endforeach()
list(JOIN picture_folders ":" picture_folders)

# Between them, the two presets take every way.
if(KERF_CI)
  set(ways fetch_content install archive)
  set(architectures 80 100 120)
else()
  set(ways subdirectory)
  set(architectures 89)
endif()
foreach(way spare IN ZIP_LISTS ways architectures)
  kerf_architecture_or(${spare} architecture)
  kerf_add_outside_build(from_${way} package "${CMAKE_COMMAND}" -E env "CUDACXX=${CMAKE_CUDA_COMPILER}"
                         CUDAARCHS=${architecture}-real "CUDAFLAGS=${KERF_QUICK_DEVICE_CODE}"
                         bash "${CMAKE_CURRENT_SOURCE_DIR}/consume" ${way} "${picture_folders}"
                         $<TARGET_FILE:kerf_exif>)
endforeach()

if(KERF_CI)
  add_test(NAME fetched_dependencies COMMAND "${CMAKE_COMMAND}" "-DWORK=${CMAKE_CURRENT_BINARY_DIR}/dependencies"
                                             -P "${PROJECT_SOURCE_DIR}/cmake/check_dependencies.cmake")
  set_tests_properties(fetched_dependencies PROPERTIES LABELS package)
endif()
