// Writes a file so that a failure, such as a full disk, leaves the old file whole.
#pragma once

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <random>
#include <string>
#include <system_error>

#ifndef _WIN32
#include <sys/stat.h>
#include <unistd.h>
#endif

namespace pictures {
namespace detail {

inline std::error_code last_error() { return {errno, std::generic_category()}; }

/// A crash soon after the rename must find the bytes on the disk. A pipe has no disk, and answers EINVAL.
inline bool reach_disk([[maybe_unused]] std::FILE* file) {
#ifdef _WIN32
  return true;
#else
  return fsync(fileno(file)) == 0 || errno == EINVAL;
#endif
}

inline std::error_code write_and_close(std::FILE* file, const std::string& bytes) {
#ifdef SIGXFSZ
  // A write past the process's limit on file sizes then fails, and does not end the program.
  std::signal(SIGXFSZ, SIG_IGN);
#endif
  std::error_code error;
  if (std::fwrite(bytes.data(), 1, bytes.size(), file) != bytes.size() || std::fflush(file) != 0 || !reach_disk(file))
    error = last_error();
  if (std::fclose(file) != 0 && !error) error = last_error();
  return error;
}

/// Only root can give a file to another owner, and only a member to another group, so those two may fail.
inline void copy_owner([[maybe_unused]] const std::filesystem::path& from, [[maybe_unused]] std::FILE* to) {
#ifndef _WIN32
  struct stat old = {};
  if (stat(from.c_str(), &old) != 0) return;
  for (const uid_t owner : {old.st_uid, geteuid()}) {
    if (fchown(fileno(to), owner, old.st_gid) == 0) return;
  }
#endif
}

}  // namespace detail

/// Writes a temporary file beside `path`, and renames it when it is complete. A symbolic link is followed, and an old
/// file passes on its permissions.
inline std::error_code replace_file(std::filesystem::path path, const std::string& bytes) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::file_status old = fs::status(path, error);
  if (!fs::status_known(old)) return error;
  if (fs::exists(old)) {
    // Opening to append changes nothing, and fails for a read-only file, which a rename would replace.
    std::FILE* file = std::fopen(path.string().c_str(), "ab");
    if (file == nullptr) return detail::last_error();
    // A device or a pipe must not be replaced.
    if (!fs::is_regular_file(old)) return detail::write_and_close(file, bytes);
    std::fclose(file);
  }
  // This ends, because a loop of links has no known status.
  while (fs::is_symlink(path, error)) {
    path = path.parent_path() / fs::read_symlink(path, error);
    if (error) return error;
  }

  const fs::path temporary = path.parent_path() / (".picture-" + std::to_string(std::random_device()()));
  std::FILE* file = std::fopen(temporary.string().c_str(), "wbx");  // "x" fails if that name exists
  if (file == nullptr) return detail::last_error();
  error.clear();
  if (fs::exists(old)) {
    detail::copy_owner(path, file);
    // Some file systems, such as FAT, refuse to set permissions because all their files have the same.
    if (fs::status(temporary, error).permissions() != old.permissions())
      fs::permissions(temporary, old.permissions(), error);
  }
  if (error)
    std::fclose(file);
  else
    error = detail::write_and_close(file, bytes);
  if (!error) fs::rename(temporary, path, error);
  if (error) std::remove(temporary.string().c_str());
  return error;
}

}  // namespace pictures
