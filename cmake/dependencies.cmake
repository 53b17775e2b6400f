# Headers that the tests and examples need. They are looked for in KERF_DEPENDENCIES, and then on the system. Otherwise
# they are put into the build folder: from the distribution's package, or else from their own repository. None of this
# needs root.

include(FetchContent)

set(KERF_DEPENDENCIES "" CACHE PATH "A folder that holds doctest/doctest.h, stb_image.h and stb_image_write.h")

set(KERF_DOCTEST_URL https://github.com/doctest/doctest.git CACHE STRING "The repository of doctest")
set(KERF_DOCTEST_COMMIT 1da23a3e8119ec5cce4f9388e91b065e20bf06f5 CACHE STRING "The commit to fetch; this is v2.4.12")
set(KERF_STB_URL https://github.com/nothings/stb.git CACHE STRING "The repository of stb")
set(KERF_STB_COMMIT 013ac3beddff3dbffafd5177e7972067cd2b5083 CACHE STRING "The commit to fetch; it has stb_image 2.30")

# Sets `result` to a checkout of the pinned commit.
function(kerf_fetch_repository name result)
  string(TOUPPER KERF_${name} prefix)
  message(STATUS "Fetching ${name} from ${${prefix}_URL}. To work offline, set KERF_DEPENDENCIES.")
  # A SOURCE_SUBDIR that does not exist keeps the repository's own build out of this one.
  FetchContent_Declare(kerf_${name} GIT_REPOSITORY "${${prefix}_URL}" GIT_TAG "${${prefix}_COMMIT}" SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(kerf_${name})
  set(${result} "${kerf_${name}_SOURCE_DIR}" PARENT_SCOPE)
endfunction()

# Gives up quietly: the caller finds the header missing, and tries the repository.
function(kerf_unpack_package package destination)
  find_program(KERF_APT_GET apt-get)
  if(NOT KERF_APT_GET)
    return()
  endif()
  message(STATUS "Downloading ${package} into ${destination}")
  # The system's package lists may be absent, stale or read-only.
  set(work "${destination}/apt")
  file(MAKE_DIRECTORY "${work}/lists/partial" "${work}/cache")
  set(apt "${KERF_APT_GET}" -qq -o "Dir::State::Lists=${work}/lists" -o "Dir::Cache=${work}/cache")
  execute_process(COMMAND ${apt} update TIMEOUT 300)
  execute_process(COMMAND ${apt} download ${package} WORKING_DIRECTORY "${work}" TIMEOUT 300)
  file(GLOB archives "${work}/${package}_*.deb")
  foreach(archive IN LISTS archives)
    execute_process(COMMAND dpkg-deb --extract "${archive}" "${destination}")
  endforeach()
  file(REMOVE_RECURSE "${work}")
endfunction()

# Defines the target kerf_<name>, which puts the folder that holds `header` on the system include path.
function(kerf_require_header name header package)
  if(TARGET kerf_${name})
    return()
  endif()
  set(unpacked "${PROJECT_BINARY_DIR}/dependencies")
  set(given ${KERF_DEPENDENCIES} $ENV{KERF_DEPENDENCIES})
  list(TRANSFORM given PREPEND "${PROJECT_SOURCE_DIR}/" REGEX "^[^/]")
  set(search NAMES ${header} HINTS ${given} "${unpacked}/usr/include" PATH_SUFFIXES ${name} NO_CACHE)
  find_path(header_folder ${search})
  # A given folder means that the machine is offline.
  if(NOT header_folder AND NOT given)
    kerf_unpack_package(${package} "${unpacked}")
    find_path(header_folder ${search})
  endif()
  if(NOT header_folder AND NOT given)
    kerf_fetch_repository(${name} checkout)
    find_path(header_folder NAMES ${header} HINTS "${checkout}" NO_CACHE)
  endif()
  if(NOT header_folder)
    message(FATAL_ERROR "${header} was not found. Install ${name} (on Debian and Ubuntu, ${package}), or set "
                        "KERF_DEPENDENCIES to a folder that holds ${header}.")
  endif()
  add_library(kerf_${name} INTERFACE)
  target_include_directories(kerf_${name} SYSTEM INTERFACE "${header_folder}")
endfunction()
