// Writing that survives a kill or a power cut. Failures are an Error that names the file.
#pragma once

#include <filesystem>
#include <string_view>

namespace shoal {

// Waits until a file's contents, or a folder's entries, are on the disk.
void sync_path(const std::filesystem::path& path);

// Gives `file` new contents in one step: it never holds a part of them.
void replace_file(const std::filesystem::path& file, std::string_view contents);

// The place for a file that takes its name only once it is whole. Unless that happens, it is removed.
class DraftFile {
 public:
  // A link is followed. An InputError if the name cannot be that of a regular file.
  explicit DraftFile(const std::filesystem::path& file);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  // Nothing is there at first.
  const std::filesystem::path& path() const { return draft_; }
  void commit();

 private:
  std::filesystem::path file_;
  std::filesystem::path draft_;
};

// A file that grows by whole records, with no buffer in the process. Made if it is absent.
class AppendFile {
 public:
  explicit AppendFile(std::filesystem::path path);
  AppendFile(const AppendFile&) = delete;
  AppendFile& operator=(const AppendFile&) = delete;
  ~AppendFile();

  // After a failure, the file holds none of `record`.
  void append(std::string_view record);
  void sync();

 private:
  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace shoal
