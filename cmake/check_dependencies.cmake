# cmake -DWORK=<scratch folder> -P check_dependencies.cmake
#
# With neither system packages nor apt, each header must come from the pinned commit of its repository, and not from
# the newest one. The repositories are made here, so no network is needed.
cmake_minimum_required(VERSION 3.25)

function(git name)
  execute_process(COMMAND git -c user.name=test -c user.email=test@invalid -c commit.gpgsign=false ${ARGN}
                  WORKING_DIRECTORY "${WORK}/${name}" OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  set(git_output "${output}" PARENT_SCOPE)
endfunction()

# Makes a repository in which `header` has two versions, and adds the settings that pin the first to `settings`.
function(make_repository name header)
  # The dependency's own build must not be run.
  file(WRITE "${WORK}/${name}/CMakeLists.txt" "message(FATAL_ERROR \"${name} was configured\")")
  git(${name} init --quiet --initial-branch=main)
  foreach(version IN ITEMS pinned newest)
    file(WRITE "${WORK}/${name}/${header}" ${version})
    git(${name} add .)
    git(${name} commit --quiet --message=${version})
  endforeach()
  git(${name} rev-parse HEAD~1)
  string(TOUPPER KERF_${name} prefix)
  set(settings ${settings} "-D${prefix}_URL=file://${WORK}/${name}" -D${prefix}_COMMIT=${git_output} PARENT_SCOPE)
endfunction()

file(REMOVE_RECURSE "${WORK}")
unset(ENV{KERF_DEPENDENCIES})
make_repository(doctest doctest/doctest.h)
make_repository(stb stb_image.h)
make_repository(exif libexif/exif-data.h)

file(WRITE "${WORK}/project/CMakeLists.txt" [[
cmake_minimum_required(VERSION 3.25)
project(bare_machine LANGUAGES NONE)
find_package(Git REQUIRED)
# From here on, neither a system header nor apt-get can be found.
foreach(place IN ITEMS CMAKE_SYSTEM_PATH CMAKE_ENVIRONMENT_PATH SYSTEM_ENVIRONMENT_PATH)
  set(CMAKE_FIND_USE_${place} FALSE)
endforeach()
include("${MODULE}")
function(check name header)
  kerf_require_header(${name} ${header} no-package)
  get_target_property(folder kerf_${name} INTERFACE_INCLUDE_DIRECTORIES)
  file(READ "${folder}/${header}" version)
  if(NOT version STREQUAL "pinned")
    message(FATAL_ERROR "${folder}/${header} is not from the pinned commit")
  endif()
endfunction()
check(doctest doctest/doctest.h)
check(stb stb_image.h)
check(exif libexif/exif-data.h)
]])
set(configure "${CMAKE_COMMAND}" -S "${WORK}/project" -B "${WORK}/build" ${settings}
              "-DMODULE=${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake")
execute_process(COMMAND ${configure} COMMAND_ERROR_IS_FATAL ANY)

# Once they are fetched, the repositories are no longer needed.
file(REMOVE_RECURSE "${WORK}/doctest" "${WORK}/stb" "${WORK}/exif")
execute_process(COMMAND ${configure} COMMAND_ERROR_IS_FATAL ANY)
